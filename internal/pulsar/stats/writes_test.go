package stats_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/pulsar/stats"
)

func TestAWriteIsInOneBucketOfEachKindForAMinute(t *testing.T) {
	t.Parallel()
	var recent stats.RecentWrites
	start := time.Unix(1000, 0)
	recent.Add(start, time.Millisecond, 128)
	recent.Add(start.Add(30*time.Second), time.Millisecond+1, 129)
	recent.Add(start.Add(30*time.Second), time.Minute, 2<<20)

	require.Equal(t, &stats.Writes{
		ByLatency: [10]uint32{1: 1, 2: 1, 9: 1}, BySize: [9]uint32{0: 1, 1: 1, 8: 1},
		Count: 3, Latency: time.Minute + 2*time.Millisecond + 1, Bytes: 257 + 2<<20,
	}, recent.Sum(start.Add(59*time.Second)))
	require.EqualValues(t, 2, recent.Sum(start.Add(time.Minute)).Count)
	require.Nil(t, recent.Sum(start.Add(90*time.Second)))
}
