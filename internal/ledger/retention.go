package ledger

import (
	"context"
	"time"

	"github.com/pulsub/pulsub/store"
)

// retentionMargin keeps readers away from messages that the backend is about to drop.
const retentionMargin = 10 * time.Minute

// Start is the point before the first message that the ledger still knows.
func (l *Log) Start() store.Point { return l.currentRetention().Start }

func (l *Log) currentRetention() store.Retention {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.retention
}

// Earliest is the point before the first message that a new subscription can still be given.
func (l *Log) Earliest(ctx context.Context, now time.Time) (store.Point, error) {
	return l.FirstSince(ctx, retainedSince(l.currentRetention(), now).Add(retentionMargin))
}

func retainedSince(retention store.Retention, now time.Time) time.Time {
	if since := now.Add(-retention.Period); since.After(retention.Since) {
		return since
	}
	return retention.Since
}

// Retain has the backend keep messages for period. Like Trim, it has one caller at a time.
func (l *Log) Retain(ctx context.Context, now time.Time, period time.Duration) error {
	retention := l.currentRetention()
	if period == retention.Period {
		return nil
	}
	longer := period > retention.Period
	retention.Period, retention.Since = period, retainedSince(retention, now)
	// Whichever step fails, the ledger must not promise more than the backend keeps.
	if !longer {
		if err := l.setRetention(retention); err != nil {
			return err
		}
	}
	if err := l.env.Backend.SetRetention(ctx, l.Resource, period); err != nil || !longer {
		return err
	}
	return l.setRetention(retention)
}

// Trim forgets the messages before a point.
func (l *Log) Trim(ctx context.Context, start store.Point) error {
	retention := l.currentRetention()
	if start.Offset <= retention.Start.Offset {
		return nil
	}
	retention.Start = start
	if err := l.setRetention(retention); err != nil {
		return err
	}
	for {
		if done, err := l.env.Store.LedgerTrim(ctx, l.id); done || err != nil {
			return err
		}
	}
}

func (l *Log) setRetention(retention store.Retention) error {
	if err := l.env.Journal.Commit(store.Writes{Retentions: []store.Retention{retention}}); err != nil {
		return err
	}
	l.update(func() {
		l.retention = retention
		l.ledgers = l.ledgers[l.ledgerAt(retention.Start.Offset):]
	})
	return nil
}
