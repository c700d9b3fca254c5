package history

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/store"
)

func TestWhatWasNotRecordedIsUnknown(t *testing.T) {
	t.Parallel()
	var got []string
	for _, p := range resample([]store.Sample{
		{Begins: 20, Span: 10, RateIn: 4, Storage: 1},
		{Begins: 60, Span: 10, Storage: 2, Settled: true},
		{Begins: 100, Span: 10, RateIn: 8, Storage: 3},
	}, 0, 120, 20) {
		if p.MsgRateIn == nil {
			got = append(got, "unknown")
		} else {
			got = append(got, fmt.Sprint(*p.MsgRateIn, " ", *p.StorageSize))
		}
	}
	require.Equal(t, []string{"unknown", "2 1", "unknown", "0 2", "0 2", "8 3"}, got)
}
