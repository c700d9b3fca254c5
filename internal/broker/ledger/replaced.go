package ledger

import (
	"context"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar/policy"
)

// RestateRetention tells the backend the log's period again, since a topic that was made by hand has another, or none.
func (l *Log) RestateRetention(ctx context.Context) error {
	period, longest := l.Period(), policy.MaxRetention
	if l.index != nil {
		if longest = policy.Forever; l.index.Adopted {
			return nil
		}
	}
	awaits, err := l.env.Store.AwaitsRecovery(ctx, l.id)
	if err != nil {
		return err
	}
	if awaits {
		period = longest // As in Retain.
	}
	return l.env.Backend.SetRetention(ctx, l.Resource, period)
}

// RestartIfOlder starts an index again for a topic that is known to have been replaced after a time, unless it has
// done so since. The head alone does not show that once others have published as much to the new topic.
func (l *Log) RestartIfOlder(ctx context.Context, than time.Time) error {
	x := l.index
	if err := x.writing.take(ctx); err != nil {
		return err
	}
	defer x.writing.release()
	if x.next.Load() == 0 || time.UnixMicro(x.ledgerID).After(than) {
		return nil
	}
	return l.restart()
}
