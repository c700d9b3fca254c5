package ledger

import (
	"context"
	"flag"
	"fmt"
	"os"
	"slices"
	"sort"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsub/pulsub/internal/broker/journal"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/testkit/pgtest"
	"github.com/pulsub/pulsub/store"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // The command line can name another.
	os.Exit(pgtest.Main(m))
}

// record is all that the ledger knows of one message.
type record struct {
	before   store.Point
	millis   int64
	position pulsar.Position
}

// history is a partition's messages in a plain list, and the rows that stand for them.
type history struct {
	records []record
	end     store.Point
	writes  store.Writes
}

func anyHistory(t *rapid.T, partition int64) (h history) {
	tail, millis := store.Segment{PartitionID: partition}, int64(1_700_000_000_000)
	next := pulsar.Position{Ledger: 1}
	for range rapid.IntRange(0, 15).Draw(t, "batches") {
		if next.Entry > 0 && rapid.Bool().Draw(t, "new ledger") {
			next = pulsar.Position{Ledger: next.Ledger + 2}
			h.writes.Ledgers = append(h.writes.Ledgers, store.Ledger{PartitionID: partition, ID: next.Ledger, First: tail.End, OpenedAt: time.UnixMilli(millis)})
		}
		millis += rapid.SampledFrom([]int64{0, 1, 2, 86_400_000}).Draw(t, "pause")
		sizes := slices.Repeat(rapid.SliceOfN(rapid.IntRange(0, 10<<20), 1, 3).Draw(t, "sizes"), rapid.SampledFrom([]int{1, 300}).Draw(t, "times"))
		for _, size := range sizes {
			h.records = append(h.records, record{h.end, millis, next})
			h.end, next.Entry = store.Point{Offset: h.end.Offset + 1, Bytes: h.end.Bytes + int64(size)}, next.Entry+1
		}
		tail = extend(tail, millis, sizes)
		h.writes.Segments = append(h.writes.Segments, tail)
	}
	return h
}

func (h history) pointAt(offset int) store.Point {
	if offset == len(h.records) {
		return h.end
	}
	return h.records[offset].before
}

// check looks up some of the messages from start on: by offset, by position, by time and by size.
func (h history) check(t *rapid.T, l *Log, start int) {
	require.Equal(t, []store.Point{h.pointAt(start), h.end}, []store.Point{l.Start(), l.End()})
	for i := 0; i < 5 && start < len(h.records); i++ {
		r := h.records[rapid.IntRange(start, len(h.records)-1).Draw(t, "offset")]
		point, published, err := l.At(t.Context(), r.before.Offset)
		require.NoError(t, err)
		require.Equal(t, r, record{point, published.UnixMilli(), l.PositionAt(r.before.Offset)})

		offset, standing := l.Locate(r.position)
		require.Equal(t, Committed, standing)
		require.Equal(t, []int64{r.before.Offset, r.before.Offset}, []int64{offset, l.OffsetFrom(r.position)})

		for _, void := range []pulsar.Position{{Ledger: r.position.Ledger, Entry: h.end.Offset}, {Ledger: r.position.Ledger + 1}} {
			_, standing = l.Locate(void)
			require.Equal(t, Void, standing)
			require.EqualValues(t, sort.Search(len(h.records), func(i int) bool { return h.records[i].position.Ledger > r.position.Ledger }), l.OffsetFrom(void))
		}

		since := r.millis + rapid.Int64Range(-1, 1).Draw(t, "shift")
		point, err = l.FirstSince(t.Context(), time.UnixMilli(since))
		require.NoError(t, err)
		require.Equal(t, h.pointAt(max(start, sort.Search(len(h.records), func(i int) bool { return h.records[i].millis >= since }))), point)

		within := max(h.end.Bytes-r.before.Bytes+rapid.Int64Range(-1, 1).Draw(t, "spare bytes"), 0)
		point, err = l.FirstWithin(t.Context(), within)
		require.NoError(t, err)
		fits := func(i int) bool { return h.end.Bytes-h.records[i].before.Bytes <= within }
		require.Equal(t, h.pointAt(max(start, sort.Search(len(h.records), fits))), point)
	}
}

// newPartition makes a plain topic, and takes its lease.
func newPartition(t *rapid.T, db *store.Store, number int64) Env {
	name, err := pulsar.ParseTopic(fmt.Sprint("topic-", number))
	require.NoError(t, err)
	var topic int64
	require.NoError(t, db.CatalogWrite(t.Context(), func(ctx context.Context, tx *store.Tx) (err error) {
		tx.NamespacePut(&store.Namespace{Name: name.Namespace})
		topic, err = tx.TopicInsert(ctx, &store.Topic{Name: name})
		tx.PartitionsInsert(topic, time.Hour, []store.NewPartition{{Index: pulsar.NoPartition, LedgerID: 1}})
		return err
	}))
	lease, _, err := db.LeaseAcquire(t.Context(), topic, 1)
	require.NoError(t, err)
	return Env{Store: db, Journal: journal.New(db).Writer(lease, func(error) {}), Changed: func() {}}
}

func TestLookupsMatchAListOfMessages(t *testing.T) {
	db, err := store.Open(t.Context(), pgtest.URL(t))
	require.NoError(t, err)
	defer db.Close()
	var partition int64 // Postgres numbers them from 1.
	rapid.Check(t, func(t *rapid.T) {
		partition++
		env := newPartition(t, db, partition)
		load := func() *Log {
			states, err := db.PartitionStates(t.Context(), []int64{partition})
			require.NoError(t, err)
			return Load(env, &store.Partition{ID: partition}, states[partition])
		}
		h := anyHistory(t, partition)
		require.NoError(t, env.Journal.Commit(h.writes))
		l := load()
		h.check(t, l, 0)

		start := rapid.IntRange(0, len(h.records)).Draw(t, "trimmed")
		require.NoError(t, l.Trim(t.Context(), h.pointAt(start)))
		h.check(t, l, start)
		h.check(t, load(), start)
	})
}

func TestTheStoredFormatIsFixed(t *testing.T) {
	segment := extend(extend(store.Segment{}, 1000, []int{1, 100}), 1003, []int{0})
	require.Equal(t, store.Segment{
		End: store.Point{Offset: 3, Bytes: 101}, FirstTime: 1000, LastTime: 1003, Packed: []byte{0, 4, 2, 200, 1, 6, 2, 0},
	}, segment)
}

func TestLedgerIDsRiseAndSurviveFloats(t *testing.T) {
	first := NewID(0)
	require.Greater(t, NewID(0), first)
	require.Less(t, first, int64(1)<<53)
	// A predecessor's clock may have run ahead.
	ahead := first + time.Hour.Microseconds()
	require.Greater(t, NewID(ahead), ahead)
}
