package ledger

import (
	"context"
	"fmt"
	"math"
	"sort"
	"sync/atomic"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	// noEntry precedes no entry, not even the first.
	noEntry = math.MinInt64
	// What has been read back may run ahead of its commit by this much.
	uncommittedMessages = 20_000
	uncommittedBytes    = 8 << 20
	// historyAge is the age from which a message that is read back is no part of the present publish rate.
	historyAge = time.Minute
)

var errRecreated = fmt.Errorf("%w: the partition has been created again", backend.ErrUnavailable)

// indexingStream is a stream of an index's partition, which keeps the index right as it passes: it adds the messages
// that the index lacks, and gives up those that the backend leaves out. So consumers need no second stream.
type indexingStream struct {
	index    *LiteIndex
	ctx      context.Context
	source   backend.Stream
	ledgerID int64
	// from is the first entry to pass on, and last the last that has come.
	from, last int64
	// covered is the entry before which nothing more can come.
	covered atomic.Int64
}

// OpenAt streams an index's messages from an offset, through one of the backend's subscriptions. Each has its
// position, which may still be Pending. Start moves past those that the backend has dropped.
func (x *LiteIndex) OpenAt(ctx context.Context, subscription string, offset int64, window backend.Window) (backend.Stream, error) {
	stream, err := x.openIndexing(ctx, subscription, x.PositionAt(max(offset, x.Start().Offset)).Entry, window)
	if err != nil {
		return nil, err
	}
	return stream, nil
}

func (x *LiteIndex) openIndexing(ctx context.Context, subscription string, from int64, window backend.Window) (*indexingStream, error) {
	// The last indexed message tells a gap in the numbers from a loss: the backend drops the oldest first.
	first := max(min(from, x.next.Load()-1), 0)
	f := &indexingStream{index: x, ctx: ctx, ledgerID: x.PositionAt(x.End().Offset).Ledger, from: from, last: noEntry}
	f.covered.Store(first)
	var err error
	f.source, err = x.backend.OpenAt(ctx, x.Resource, subscription, first, window)
	return f, err
}

func (f *indexingStream) Receive() ([]backend.Delivery, error) {
	for {
		deliveries, err := f.source.Receive()
		if err == nil {
			err = f.check(deliveries)
		}
		if err != nil {
			return nil, err
		}
		if deliveries = deliveries[firstFrom(deliveries, f.from):]; len(deliveries) > 0 {
			return deliveries, nil
		}
	}
}

func firstFrom(deliveries []backend.Delivery, entry int64) int {
	return sort.Search(len(deliveries), func(i int) bool { return deliveries[i].Position.Entry >= entry })
}

func (f *indexingStream) check(deliveries []backend.Delivery) error {
	x, before, covered := f.index, f.last, f.covered.Load()
	if x.PositionAt(x.End().Offset).Ledger != f.ledgerID {
		return errRecreated
	}
	for i := range deliveries {
		position := &deliveries[i].Position
		if position.Ledger = f.ledgerID; position.Entry > covered {
			if kept := x.OffsetFrom(*position); kept > x.OffsetFrom(pulsar.Position{Ledger: f.ledgerID, Entry: covered}) {
				if err := x.dropBefore(f.ctx, kept); err != nil {
					return err
				}
			}
		}
		f.last, covered = position.Entry, position.Entry+1
	}
	if f.covered.Store(covered); f.last < x.next.Load() {
		return nil
	}
	skipped, err := f.absorb(before, deliveries)
	if err == nil && skipped {
		return x.Follow(f.ctx, x)
	}
	return err
}

// absorb indexes those of the deliveries that are new. before is the entry that came before them all.
func (f *indexingStream) absorb(before int64, deliveries []backend.Delivery) (skipped bool, err error) {
	x := f.index
	if err := x.lockLedger(f.ctx, f.ledgerID); err != nil {
		return false, err
	}
	defer x.writing.Release(1)
	next := x.next.Load()
	known := firstFrom(deliveries, next)
	if known == len(deliveries) || x.IsTerminated() {
		return false, nil
	}
	if known > 0 {
		before = deliveries[known-1].Position.Entry
	}
	if first := &deliveries[known].Entry; first.Position.Entry > next && before != next-1 && (next > 0 || !x.isOwn(first)) {
		if err := x.skipTo(first.Position.Entry); err != nil {
			return false, err
		}
		skipped = true
	}
	return skipped, x.commitRead(f.ctx, deliveries[known:])
}

// lockLedger fails if the ledger with that id can no longer be written.
func (x *LiteIndex) lockLedger(ctx context.Context, ledgerID int64) error {
	if err := x.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	err := x.env.Journal.Err()
	switch {
	case x.ctx.Err() != nil:
		err = ErrClosed
	case x.ledgerID != ledgerID:
		err = errRecreated
	}
	if err != nil {
		x.writing.Release(1)
	}
	return err
}

// isOwn tells whether pulsub published a message. Only pulsub names producers.
func (x *LiteIndex) isOwn(entry *pulsar.Entry) bool {
	return entry.Producer != "" || x.hasAcknowledged(entry.Position.Entry)
}

func (x *LiteIndex) hasAcknowledged(entry int64) bool {
	at := sort.Search(len(x.own), func(i int) bool { return x.own[i].to > entry })
	return at < len(x.own) && x.own[at].from <= entry
}

// commitRead adds messages that were read back. It needs the lock on writing.
func (x *LiteIndex) commitRead(ctx context.Context, deliveries []backend.Delivery) error {
	now := time.Now()
	if end, ahead := x.End(), x.writer.tail.End; x.absorbed != nil && (ahead.Offset-end.Offset > uncommittedMessages || ahead.Bytes-end.Bytes > uncommittedBytes) {
		<-x.absorbed
	}
	g := &group{entries: make([]pulsar.Entry, len(deliveries)), done: make(chan struct{})}
	var outsideAt time.Time
	for i := range deliveries {
		if g.entries[i] = deliveries[i].Entry; !x.isOwn(&g.entries[i]) {
			outsideAt = g.entries[i].PublishTime
		}
	}
	g.isHistory = now.Sub(g.entries[len(g.entries)-1].PublishTime) > historyAge
	if err := x.raiseSequences(ctx, g, now); err != nil {
		return err
	}
	if !outsideAt.IsZero() {
		x.mu.Lock()
		x.outsideAt = outsideAt
		x.mu.Unlock()
	}
	x.absorbed = g.done
	x.commit(g)
	return nil
}

// rewind sets the subscription's cursor, exactly.
func (x *LiteIndex) rewind(ctx context.Context, subscription string, offset int64, options RewindOptions) error {
	err := x.backend.Commit(ctx, subscription, x.PositionAt(max(offset, x.Start().Offset)).Entry)
	if err != nil && !options.Direct {
		// pulsub says itself where its streams start. The cursor is there for the backend's metrics.
		x.Logger.Debug("committing a cursor to the backend failed", "resource", subscription, "error", err)
		return nil
	}
	return err
}
