// Package ledger gives a partition's messages positions, which Pub/Sub does not.
//
// The owner numbers a batch in memory, publishes it with the positions as attributes, commits the range
// to Postgres, and only then acknowledges. Postgres holds the truth: a message whose position was never
// committed does not exist, wherever Google has put it. A new owner, and a publish whose outcome is
// unknown, close the ledger at its committed end and open another, so no position ever names two messages.
//
// On a backend that numbers messages itself it is the other way round: see Numbered.
package ledger

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/broker/journal"
	"github.com/pulsub/pulsub/internal/broker/pace"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/internal/pulsar/stats"
	"github.com/pulsub/pulsub/store"
)

// Env is what the partitions and subscriptions of one owned topic share.
type Env struct {
	Store   Store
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
	// Numbered is set if the backend numbers messages itself.
	Numbered *Numbered
	// Tenant is the topic's.
	Tenant string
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
	// index is nil unless the backend numbers the messages.
	index *index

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
	writes     stats.RecentWrites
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
	if env.Numbered != nil {
		l.index = newIndex(l)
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
	l.index.announce()
	watchers := l.watchers
	l.mu.Unlock()
	l.env.Changed()
	for _, changed := range watchers {
		changed()
	}
}
