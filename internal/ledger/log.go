// Package ledger gives a partition's messages positions, which Pub/Sub does not.
//
// The owner numbers a batch in memory, publishes it with the positions as attributes, commits the range
// to Postgres, and only then acknowledges. Postgres holds the truth: a message whose position was never
// committed does not exist, wherever Google has put it. A new owner, and a publish whose outcome is
// unknown, close the ledger at its committed end and open another, so no position ever names two messages.
package ledger

import (
	"context"
	"maps"
	"sort"
	"sync"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/journal"
	"github.com/pulsub/pulsub/internal/pace"
	"github.com/pulsub/pulsub/internal/policy"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/stats"
	"github.com/pulsub/pulsub/store"
)

// Env is what the partitions and subscriptions of one owned topic share.
type Env struct {
	Store   *store.Store
	Journal *journal.Writer
	Backend backend.Backend
	// Changed is called whenever a figure in the statistics moves.
	Changed func()
	// Committed, if set, is shown each batch just before the log's end moves past it. It must not block.
	Committed func(log *Log, firstOffset int64, entries []pulsar.Entry)
	// Effective, if set, gives the topic's policies.
	Effective func() *policy.Effective
	// Gate, if set, is asked before each batch. An error fails what is queued, or with hold keeps it waiting.
	Gate func(context.Context, *Log) (hold bool, err error)
	// OrderPerKey says that the backend keeps only the order of each message key.
	OrderPerKey bool
}

var noPolicies = policy.Resolve(nil, nil)

// Policies are those that hold for the topic now.
func (e *Env) Policies() *policy.Effective {
	if e.Effective == nil {
		return noPolicies
	}
	return e.Effective()
}

// Log is one partition, as its owner sees it.
type Log struct {
	env Env
	id  int64
	// Resource is the backend's topic, and Index the partition's.
	Resource string
	Index    int
	// Dispatched is what all subscriptions have spent of the partition's dispatch rate.
	Dispatched pace.Budget
	// retaining serialises changes of the retention.
	retaining sync.Mutex

	mu        sync.Mutex
	ledgers   []store.Ledger
	retention store.Retention
	// tail is the last committed segment, and recent are the last older ones that were read.
	tail   store.Segment
	recent []store.Segment
	// open says that this owner opened the last ledger and may still add to it.
	open       bool
	watchers   map[any]func()
	traffic    stats.Meter
	publishers publishers
	writer     writer
}

// Load takes over a partition. Its last ledger is closed; the first publish opens the next.
func Load(env Env, partition *store.Partition, state *store.PartitionState) *Log {
	l := &Log{
		env: env, id: partition.ID, Resource: partition.Resource, Index: partition.Index,
		ledgers: state.Ledgers, retention: state.Retention, tail: state.Tail,
		traffic: stats.Meter{Messages: state.Tail.End.Offset, Bytes: state.Tail.End.Bytes},
	}
	if l.writer.tail = state.Tail; state.Retention.Terminated {
		l.writer.refusal = pulsar.ErrTerminated
	}
	return l
}

var lastID struct {
	sync.Mutex
	value int64
}

// NewID makes a ledger id above after. It follows the clock, so that a restored database repeats none, and
// stays below 2^53, so that it survives JSON readers that know only floats.
func NewID(after int64) int64 {
	lastID.Lock()
	defer lastID.Unlock()
	lastID.value = max(lastID.value+1, after+1, time.Now().UnixMicro())
	return lastID.value
}

// End is the point after the last committed message.
func (l *Log) End() store.Point {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tail.End
}

// LastPublishTime is the start of the epoch if nothing was ever published.
func (l *Log) LastPublishTime() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.UnixMilli(l.tail.LastTime)
}

// Watch calls changed, with no lock held, after each commit and when a ledger closes. nil ends the watch.
func (l *Log) Watch(key any, changed func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The map is replaced, never changed, so that it can be walked without the lock.
	watchers := map[any]func(){}
	maps.Copy(watchers, l.watchers)
	if watchers[key] = changed; changed == nil {
		delete(watchers, key)
	}
	l.watchers = watchers
}

// update changes the log, and then tells its watchers.
func (l *Log) update(change func()) {
	l.mu.Lock()
	change()
	watchers := l.watchers
	l.mu.Unlock()
	l.env.Changed()
	for _, changed := range watchers {
		changed()
	}
}

// Standing is what the ledger says of a position that arrived from the backend.
type Standing int

// A Pending position may still be committed. A Void one never will be, or has been trimmed.
const (
	Committed Standing = iota
	Pending
	Void
)

// Locate finds a position's offset, which means something only if it is Committed.
func (l *Log) Locate(position pulsar.Position) (int64, Standing) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := l.firstLedgerFrom(position.Ledger)
	if i == len(l.ledgers) || l.ledgers[i].ID != position.Ledger || position.Entry < 0 {
		return 0, Void
	}
	switch first := l.ledgers[i].First.Offset; {
	case position.Entry < l.ledgerEnd(i).Offset-first:
		return first + position.Entry, Committed
	case l.open && i == len(l.ledgers)-1:
		return 0, Pending
	}
	return 0, Void
}

// OffsetFrom is the offset of the first message at or after a position, or the end.
func (l *Log) OffsetFrom(position pulsar.Position) int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := l.firstLedgerFrom(position.Ledger)
	if i == len(l.ledgers) {
		return l.tail.End.Offset
	}
	first := l.ledgers[i].First.Offset
	if l.ledgers[i].ID != position.Ledger {
		return first
	}
	return first + min(max(position.Entry, 0), l.ledgerEnd(i).Offset-first)
}

func (l *Log) firstLedgerFrom(id int64) int {
	return sort.Search(len(l.ledgers), func(i int) bool { return l.ledgers[i].ID >= id })
}

func (l *Log) ledgerEnd(i int) store.Point {
	if i+1 < len(l.ledgers) {
		return l.ledgers[i+1].First
	}
	return l.tail.End
}

// PositionAt names the message at an offset. Just before the first ledger that is its entry -1, and at
// the end it is the next entry of the last ledger.
func (l *Log) PositionAt(offset int64) pulsar.Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.positionAt(offset)
}

func (l *Log) positionAt(offset int64) pulsar.Position {
	ledger := l.ledgers[l.ledgerAt(offset)]
	return pulsar.Position{Ledger: ledger.ID, Entry: max(offset-ledger.First.Offset, -1)}
}

func (l *Log) ledgerAt(offset int64) int {
	return max(sort.Search(len(l.ledgers), func(i int) bool { return l.ledgers[i].First.Offset > offset })-1, 0)
}
