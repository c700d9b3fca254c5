package rangeread

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/pulsar"
)

func numbered(offset int64, size int) pulsar.Entry {
	return pulsar.Entry{Message: pulsar.Message{Payload: make([]byte, size)}, Position: pulsar.Position{Entry: offset}}
}

func TestTheCacheHoldsTheLatestBatchesThatFit(t *testing.T) {
	const limit = 8 << 10
	rapid.Check(t, func(t *rapid.T) {
		c, logs, ends := newCache(limit), []*ledger.Log{{}, {}}, map[*ledger.Log]int64{}
		var added []*span
		for range rapid.IntRange(1, 30).Draw(t, "batches") {
			b := &span{log: logs[rapid.IntRange(0, 1).Draw(t, "log")]}
			b.first = ends[b.log]
			for _, size := range rapid.SliceOfN(rapid.IntRange(0, 1000), 1, 5).Draw(t, "sizes") {
				b.entries, b.weight = append(b.entries, numbered(b.end(), size)), b.weight+size+entryOverhead
			}
			c.add(b.log, b.first, b.entries)
			added, ends[b.log] = append(added, b), b.end()
		}
		for i, newer := len(added)-1, 0; i >= 0; i-- {
			b := added[i]
			newer += b.weight
			found := &result{next: b.first, to: ends[b.log], room: math.MaxInt}
			c.fill(b.log, found)
			require.Equal(t, newer <= limit, found.complete())
			for at, entry := range found.entries {
				require.Equal(t, b.first+int64(at), entry.Position.Entry)
			}
		}
		c.forget(logs[0])
		c.forget(logs[1])
		require.Zero(t, c.weight+c.byAge.Len()+len(c.byLog))
	})
}

func TestTheBufferSortsAnyArrivalsWithinItsBounds(t *testing.T) {
	const count, held = 40, 8
	rapid.Check(t, func(t *rapid.T) {
		b := newBuffer(held*entryOverhead, 0)
		found := &result{to: count, room: math.MaxInt}
		arrivals := rapid.SliceOf(rapid.Int64Range(0, count-1)).Draw(t, "arrivals")
		for offset := range int64(count) {
			arrivals = append(arrivals, offset) // What a seek brings.
		}
		for _, offset := range arrivals {
			b.add(offset, new(numbered(offset, 0)))
			b.fill(found)
			b.pass(found.next, found.next)
			require.LessOrEqual(t, len(b.strays), held)
			require.LessOrEqual(t, len(b.run), held/2)
		}
		require.Len(t, found.entries, count)
		for offset, entry := range found.entries {
			require.EqualValues(t, offset, entry.Position.Entry)
		}
		require.Zero(t, b.strayWeight)
	})
}
