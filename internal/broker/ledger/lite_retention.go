package ledger

import (
	"context"
	"slices"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/store"
)

// oldestEvery is how often it is worth asking what the backend has dropped, while somebody looks.
const oldestEvery = 2 * time.Second

// earliest is the start, which follows what Lite drops.
func (x *LiteIndex) earliest(context.Context, time.Time) (store.Point, error) { return x.Start(), nil }

func (x *LiteIndex) restateRetention(ctx context.Context) error {
	if x.Adopted {
		return nil
	}
	return x.sendPeriod(ctx, policy.Forever)
}

// RefreshOldest is CheckOldest in the background, as the quota allows.
func (x *LiteIndex) RefreshOldest() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.retention.Start.Offset == x.tail.End.Offset || time.Now().Before(x.oldestDue) {
		return
	}
	x.oldestDue = time.Now().Add(time.Hour) // It is set when the check ends.
	x.background(func() {
		err := x.Quota.Wait(x.ctx)
		if err == nil {
			err = x.CheckOldest(x.ctx)
		}
		if err != nil {
			x.Logger.Debug("asking for the oldest message failed", "resource", x.Resource, "error", err)
		}
		x.mu.Lock()
		defer x.mu.Unlock()
		x.oldestDue = time.Now().Add(oldestEvery)
	})
}

// CheckOldest moves an index's start past what a full partition, or the backend's retention, has dropped.
func (x *LiteIndex) CheckOldest(ctx context.Context) error {
	x.mu.Lock()
	end := x.positionAt(x.tail.End.Offset)
	head := max(x.head, end.Entry)
	x.mu.Unlock()
	oldest, err := x.backend.Oldest(ctx, x.Resource)
	if err != nil {
		return err
	}
	// What came during the call may have been overlooked by it.
	kept := pulsar.Position{Ledger: end.Ledger, Entry: min(oldest, head)}
	if err := x.dropBefore(ctx, x.OffsetFrom(kept)); err != nil || kept.Entry <= x.next.Load() {
		return err
	}
	if err := x.lockLedger(ctx, kept.Ledger); err != nil {
		return err
	}
	if next := x.next.Load(); kept.Entry > next && !x.IsTerminated() && (next > 0 || !x.isOwn(&pulsar.Entry{Position: kept})) {
		err = x.skipTo(kept.Entry)
	}
	if x.writing.Release(1); err != nil {
		return err
	}
	return x.Follow(ctx, x)
}

// dropBefore gives up the messages before an offset, which the backend no longer has.
func (x *LiteIndex) dropBefore(ctx context.Context, offset int64) error {
	if offset <= x.Start().Offset {
		return nil
	}
	start, _, err := x.At(ctx, offset)
	if err == nil {
		err = x.moveStart(start)
	}
	if err == nil {
		err = x.Follow(ctx, x)
	}
	if err != nil {
		return err
	}
	return x.deleteTrimmed(ctx)
}

// skipTo passes over entries that the backend dropped before they were indexed, and so over all before them.
// They take offsets, so that subscriptions count them as expired, and have no size. It needs the lock on writing.
func (x *LiteIndex) skipTo(entry int64) error {
	end := x.writer.tail.End
	end.Offset += entry - x.next.Load()
	err := x.emptyAt(end, nil)
	if err == nil {
		x.next.Store(entry)
	}
	return err
}

// restartIf judges with the lock on writing, since a restart may have come in between.
func (x *LiteIndex) restartIf(ctx context.Context, isDue func() bool) error {
	if err := x.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer x.writing.Release(1)
	if !isDue() {
		return nil
	}
	return x.restart()
}

// restart opens another ledger for a partition whose numbers have begun again. It needs the lock on writing.
func (x *LiteIndex) restart() error {
	end := x.writer.tail.End
	x.Logger.Warn("the partition's offsets have begun again, so it was deleted and created again; its earlier messages have expired, "+
		"and createMissedPartitions restores its subscriptions", "resource", x.Resource)
	next := store.Ledger{PartitionID: x.id, ID: NewID(x.ledgerID), First: end, OpenedAt: time.Now()}
	if err := x.emptyAt(end, []store.Ledger{next}); err != nil {
		return err
	}
	x.ledgerID, x.own = next.ID, nil
	x.next.Store(0)
	return nil
}

// emptyAt makes a point at or past the end both the start and the end.
func (x *LiteIndex) emptyAt(point store.Point, runs []store.Ledger) error {
	writes, tail := store.Writes{Ledgers: runs}, x.writer.tail
	if point != tail.End {
		tail = store.Segment{PartitionID: x.id, First: point, End: point, FirstTime: tail.LastTime, LastTime: tail.LastTime}
		writes.Segments = []store.Segment{tail}
	}
	return x.changeRetentionWith(writes, func(r *store.Retention) { r.Start = point }, func() {
		x.tail, x.writer.tail = tail, tail
		if x.addRuns(runs); len(runs) > 0 {
			x.head = 0
		}
	})
}

// RestartIfOlder starts an index again for a topic that is known to have been replaced after a time, unless it has
// done so since. The head alone does not show that once others have published as much to the new topic.
func (x *LiteIndex) RestartIfOlder(ctx context.Context, than time.Time) error {
	return x.restartIf(ctx, func() bool { return x.next.Load() > 0 && !time.UnixMicro(x.ledgerID).After(than) })
}

// RetainAll is Retain for all the indexes of a topic, which has one period at the backend.
func RetainAll(ctx context.Context, logs []*Log, period time.Duration) error {
	if !slices.ContainsFunc(logs, func(l *Log) bool { return l.Period() != period }) {
		return nil
	}
	awaits, err := logs[0].env.Store.AwaitsRecovery(ctx, logs[0].id)
	if err != nil {
		return err
	}
	if awaits && !logs[0].Lite().Adopted {
		period = policy.Forever // As in Retain. An adopted topic's would never be lowered again.
	}
	err = logs[0].env.Backend.SetRetention(ctx, logs[0].Resource, period)
	for _, l := range logs {
		if err == nil {
			err = l.changeRetention(func(r *store.Retention) { r.Period = period })
		}
	}
	return err
}
