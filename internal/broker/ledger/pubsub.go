package ledger

import (
	"context"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// store publishes a batch, and has it committed.
func (l *Log) store(ctx context.Context, b *batch) error {
	if l.index != nil {
		return l.storeNumbered(ctx, b)
	}
	ledger, err := l.openLedger()
	if err != nil {
		return err
	}
	unique, err := l.number(ctx, b, pulsar.Position{Ledger: ledger.ID, Entry: l.writer.tail.End.Offset - ledger.First.Offset})
	if err != nil {
		return err
	}
	if len(b.entries) > 0 {
		if err := l.env.Backend.Publish(ctx, l.Resource, b.entries); err != nil {
			return err
		}
		b.sequences = unique.published()
	}
	l.commit(b)
	return nil
}

// openLedger returns the ledger to write to. A new one is committed first, so that its id is spent for good.
func (l *Log) openLedger() (store.Ledger, error) {
	l.mu.Lock()
	last, open, end := l.ledgers[len(l.ledgers)-1], l.open, l.tail.End
	l.mu.Unlock()
	if err := l.env.Journal.Err(); open || err != nil {
		return last, err
	}
	next := store.Ledger{PartitionID: l.id, ID: NewID(last.ID), First: end, OpenedAt: time.Now()}
	if err := l.env.Journal.Commit(store.Writes{Ledgers: []store.Ledger{next}}); err != nil {
		return last, err
	}
	l.update(func() {
		l.addRuns([]store.Ledger{next})
		l.open = true
	})
	return next, nil
}

// seekTime is a time by the backend's clock at or before which it took the message at an offset, give or take
// the clocks' skew. At the end it is zero.
func (l *Log) seekTime(ctx context.Context, offset int64) (time.Time, error) {
	_, published, err := l.At(ctx, offset)
	if err != nil || published.IsZero() {
		return published, err
	}
	// A message that came from Lite was taken when it was copied.
	copied, err := l.env.Store.CopiedAt(ctx, l.id, offset)
	if copied.IsZero() {
		return published, err
	}
	return copied, nil
}
