package ledger

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/store"
)

func FuzzASegmentsMessagesSurvivePacking(f *testing.F) {
	f.Add([]byte{0, 4, 2, 200, 1, 6, 2, 0})
	f.Add([]byte{0, 254, 255, 255, 255, 255, 255, 255, 255, 255, 1, 2}) // It claims more messages than it has.
	f.Fuzz(func(t *testing.T, packed []byte) {
		var points []store.Point
		var times []int64
		for point, millis := range messages(store.Segment{Packed: packed}) {
			require.EqualValues(t, len(points), point.Offset)
			points, times = append(points, point), append(times, millis)
			require.LessOrEqual(t, len(points), len(packed))
		}
		var again store.Segment
		want := map[store.Point]int64{}
		for i, point := range points {
			size := points[min(i+1, len(points)-1)].Bytes - point.Bytes
			again, want[point] = pack(again, times[i], []int{int(size)}), times[i]
		}
		require.Equal(t, want, maps.Collect(messages(again)))
	})
}
