package ledger

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// Numbered is what a topic's logs need if the backend numbers messages itself, as Lite does.
//
// Such a log is an index: the backend says which messages exist, and a position's entry is the backend's offset.
// Here "entry" always means that number, and "offset" the log's own, which has no gaps.
type Numbered struct {
	// Reader is the whole subscription for pulsub's own reads.
	Reader  string
	Adopted bool
	// Follow brings the cursors in line with a log whose start has moved, or which has caught up.
	Follow func(context.Context, *Log) error
	// Quota paces the calls that nobody waits for.
	Quota  *rate.Limiter
	Logger *slog.Logger
}

// index is the state of a log whose backend numbers the messages.
type index struct {
	*Numbered
	backend backend.Offsets
	// ctx ends when the log closes, and tasks counts the goroutines that run under it.
	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup
	tap   tap
	// doubts counts the publishes, an earlier owner's too, whose outcome is unknown, and resolved those indexed since.
	doubts, resolved atomic.Int64

	// writing is held to change the writer's tail and sequences and what follows, and throughout a publish.
	writing  turn
	ledgerID int64
	// next is the entry after the writer's tail. It may be read at any time.
	next atomic.Int64
	// own are the latest entries that this owner published and has left to be read back.
	own []span
	// absorbed is closed when all that was read back has been committed.
	absorbed chan struct{}

	// The log's lock guards the rest. head is the highest that is known, and headAt when it was last asked for.
	head           int64
	headAt         time.Time
	latest, queued *look
	filling        bool
	// failure is why the last attempt to fill the index ended.
	failure error
	// moved, if not nil, is closed when the log changes or an attempt to fill it fails.
	moved     chan struct{}
	outsideAt time.Time
	// oldestDue is when the oldest entry is next worth asking for.
	oldestDue time.Time
}

// span is the entries from one up to, not including, another.
type span struct{ from, to int64 }

// turn is a lock whose waiters are served in order, and can give up.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) release() { <-t }

func newIndex(l *Log) *index {
	end := l.positionAt(l.tail.End.Offset)
	x := &index{Numbered: l.env.Numbered, backend: l.env.Backend.Offsets(), writing: make(turn, 1), ledgerID: end.Ledger}
	x.tap = tap{turn: make(turn, 1), subscription: backend.PartOf(x.Reader, l.Index)}
	x.ctx, x.stop = context.WithCancel(context.Background())
	x.next.Store(end.Entry)
	x.doubts.Store(1)
	return x
}

// background runs a task unless the log has closed. It needs the log's lock.
func (x *index) background(task func()) (started bool) {
	if x.ctx.Err() != nil {
		return false
	}
	x.tasks.Go(task)
	return true
}

// announce and awaitChange need the log's lock.
func (x *index) announce() {
	if x != nil && x.moved != nil {
		close(x.moved)
		x.moved = nil
	}
}

func (x *index) awaitChange() <-chan struct{} {
	if x.moved == nil {
		x.moved = make(chan struct{})
	}
	return x.moved
}

// closeIndex returns once nothing more is written.
func (l *Log) closeIndex() {
	x := l.index
	l.mu.Lock()
	x.stop()
	l.mu.Unlock()
	x.tasks.Wait()
	x.writing <- struct{}{}
	defer x.writing.release()
	if x.absorbed != nil {
		<-x.absorbed
	}
}

// IsIndex tells whether the backend numbers the messages, so that others may publish and drop them.
func (l *Log) IsIndex() bool { return l.index != nil }

// OutsidePublishSeenAt is the publish time of the latest message that this owner has indexed and pulsub did not
// publish. It is zero if there was none. Call CatchUp first.
func (l *Log) OutsidePublishSeenAt() time.Time {
	if l.index == nil {
		return time.Time{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.index.outsideAt
}

// Reach is End, and beyond it the messages that are known to be at the backend and are not indexed yet.
// Those count gaps too, and have the others' average size.
func (l *Log) Reach() store.Point {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reach()
}

func (l *Log) reach() store.Point {
	start, end, behind := l.retention.Start, l.tail.End, l.behind()
	if behind > 0 && end.Offset > start.Offset {
		end.Bytes += behind * ((end.Bytes - start.Bytes) / (end.Offset - start.Offset))
	}
	end.Offset += behind
	return end
}

// behind counts the entries between the committed end and the head. It needs the lock.
func (l *Log) behind() int64 {
	if l.index == nil || l.retention.Terminated {
		return 0
	}
	return max(l.index.head-l.positionAt(l.tail.End.Offset).Entry, 0)
}

// IsBehind tells whether the backend is known to hold messages that are not indexed yet.
func (l *Log) IsBehind() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.behind() > 0
}

// IsAdoptedMark tells whether a mark is still the backend's cursor that a subscription was adopted with, and so
// an entry. No point that the index makes lies past messages without lying past bytes, unless all are empty.
func (l *Log) IsAdoptedMark(mark store.Point) bool {
	return l.index != nil && l.index.Adopted && mark.Bytes == 0
}

// AtEntry finds the point before the first known message at or after one of the backend's offsets. If the index
// has yet to get there, that is the end, and ahead is how many entries lie between.
func (l *Log) AtEntry(ctx context.Context, entry int64) (point store.Point, ahead int64, err error) {
	l.mu.Lock()
	end := l.positionAt(l.tail.End.Offset)
	offset := max(l.offsetFrom(pulsar.Position{Ledger: end.Ledger, Entry: entry}), l.retention.Start.Offset)
	l.mu.Unlock()
	point, _, err = l.At(ctx, offset)
	return point, max(entry-end.Entry, 0), err
}

// IsWhole tells whether an index has seen the head, and has got there.
func (l *Log) IsWhole() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.retention.Terminated || (!l.index.headAt.IsZero() && l.behind() == 0)
}
