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

// follower is a stream of an index's partition, which keeps the index right as it passes: it adds the messages
// that the index lacks, and gives up those that the backend leaves out. So consumers need no second stream.
type follower struct {
	log      *Log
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
func (l *Log) OpenAt(ctx context.Context, subscription string, offset int64, window backend.Window) (backend.Stream, error) {
	stream, err := l.follow(ctx, subscription, l.PositionAt(max(offset, l.Start().Offset)).Entry, window)
	if err != nil {
		return nil, err
	}
	return stream, nil
}

func (l *Log) follow(ctx context.Context, subscription string, from int64, window backend.Window) (*follower, error) {
	// The last indexed message tells a gap in the numbers from a loss: the backend drops the oldest first.
	first := max(min(from, l.index.next.Load()-1), 0)
	f := &follower{log: l, ctx: ctx, ledgerID: l.PositionAt(l.End().Offset).Ledger, from: from, last: noEntry}
	f.covered.Store(first)
	var err error
	f.source, err = l.index.backend.OpenAt(ctx, l.Resource, subscription, first, window)
	return f, err
}

func (f *follower) Receive() ([]backend.Delivery, error) {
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

func (f *follower) check(deliveries []backend.Delivery) error {
	l, before, covered := f.log, f.last, f.covered.Load()
	if l.PositionAt(l.End().Offset).Ledger != f.ledgerID {
		return errRecreated
	}
	for i := range deliveries {
		position := &deliveries[i].Position
		if position.Ledger = f.ledgerID; position.Entry > covered {
			if kept := l.OffsetFrom(*position); kept > l.OffsetFrom(pulsar.Position{Ledger: f.ledgerID, Entry: covered}) {
				if err := l.dropBefore(f.ctx, kept); err != nil {
					return err
				}
			}
		}
		f.last, covered = position.Entry, position.Entry+1
	}
	if f.covered.Store(covered); f.last < l.index.next.Load() {
		return nil
	}
	skipped, err := f.absorb(before, deliveries)
	if err == nil && skipped {
		return l.index.Follow(f.ctx, l)
	}
	return err
}

// absorb indexes those of the deliveries that are new. before is the entry that came before them all.
func (f *follower) absorb(before int64, deliveries []backend.Delivery) (skipped bool, err error) {
	l, x := f.log, f.log.index
	if err := l.takeWriting(f.ctx, f.ledgerID); err != nil {
		return false, err
	}
	defer x.writing.release()
	next := x.next.Load()
	known := firstFrom(deliveries, next)
	if known == len(deliveries) || l.IsTerminated() {
		return false, nil
	}
	if known > 0 {
		before = deliveries[known-1].Position.Entry
	}
	if first := &deliveries[known].Entry; first.Position.Entry > next && before != next-1 && (next > 0 || !x.isOwn(first)) {
		if err := l.skipTo(first.Position.Entry); err != nil {
			return false, err
		}
		skipped = true
	}
	return skipped, l.commitRead(f.ctx, deliveries[known:])
}

// takeWriting fails if the ledger with that id can no longer be written.
func (l *Log) takeWriting(ctx context.Context, ledgerID int64) error {
	x := l.index
	if err := x.writing.take(ctx); err != nil {
		return err
	}
	err := l.env.Journal.Err()
	switch {
	case x.ctx.Err() != nil:
		err = ErrClosed
	case x.ledgerID != ledgerID:
		err = errRecreated
	}
	if err != nil {
		x.writing.release()
	}
	return err
}

// isOwn tells whether pulsub published a message. Only pulsub names producers.
func (x *index) isOwn(entry *pulsar.Entry) bool {
	return entry.Producer != "" || x.hasAcknowledged(entry.Position.Entry)
}

func (x *index) hasAcknowledged(entry int64) bool {
	at := sort.Search(len(x.own), func(i int) bool { return x.own[i].to > entry })
	return at < len(x.own) && x.own[at].from <= entry
}

// commitRead adds messages that were read back. It needs the turn at writing.
func (l *Log) commitRead(ctx context.Context, deliveries []backend.Delivery) error {
	x, now := l.index, time.Now()
	if end, ahead := l.End(), l.writer.tail.End; x.absorbed != nil && (ahead.Offset-end.Offset > uncommittedMessages || ahead.Bytes-end.Bytes > uncommittedBytes) {
		<-x.absorbed
	}
	b := &batch{entries: make([]pulsar.Entry, len(deliveries)), done: make(chan struct{})}
	var outsideAt time.Time
	for i := range deliveries {
		if b.entries[i] = deliveries[i].Entry; !x.isOwn(&b.entries[i]) {
			outsideAt = b.entries[i].PublishTime
		}
	}
	b.isHistory = now.Sub(b.entries[len(b.entries)-1].PublishTime) > historyAge
	if err := l.raiseSequences(ctx, b, now); err != nil {
		return err
	}
	if !outsideAt.IsZero() {
		l.mu.Lock()
		x.outsideAt = outsideAt
		l.mu.Unlock()
	}
	x.absorbed = b.done
	l.commit(b)
	return nil
}

func (l *Log) commitCursor(ctx context.Context, subscription string, offset int64, aim Aim) error {
	err := l.index.backend.Commit(ctx, subscription, l.PositionAt(max(offset, l.Start().Offset)).Entry)
	if err != nil && !aim.Direct {
		// pulsub says itself where its streams start. The cursor is there for the backend's metrics.
		l.index.Logger.Debug("committing a cursor to the backend failed", "resource", subscription, "error", err)
		return nil
	}
	return err
}
