package ledger

import (
	"cmp"
	"context"
	"time"
)

// SeekMargin is how far before a message's own time a seek aims, since Google's clock is not ours.
const SeekMargin = 10 * time.Second

// Aim says how a Rewind goes about it.
type Aim struct {
	// Margin, unless zero, stands in for SeekMargin.
	Margin time.Duration
	// NotBefore calls off a seek that would land at or before it.
	NotBefore time.Time
	// Direct is for a subscription that the service's own clients read: nothing would hide a wide margin from them.
	Direct bool
	// Clear says that the offset was the end, and that all the backend holds is to be acknowledged.
	Clear bool
}

// Rewind has one of the backend's subscriptions deliver from the message at an offset. Earlier ones may come
// too. For the log's end it leaves the subscription where it is, unless the aim is to clear it.
// An index sets the subscription's cursor, exactly.
func (l *Log) Rewind(ctx context.Context, subscription string, offset int64, aim Aim) error {
	if l.index != nil {
		return l.commitCursor(ctx, subscription, offset, aim)
	}
	skew := l.env.Backend.Timing().ClockSkew
	if aim.Clear {
		// By the backend's clock, this time is after every message so far, and is past when the seek arrives.
		to := time.Now().Add(skew)
		select {
		case <-time.After(2 * skew):
			return l.env.Backend.Seek(ctx, subscription, to)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	margin := cmp.Or(aim.Margin, SeekMargin)
	if aim.Direct {
		margin = skew
	}
	taken, err := l.seekTime(ctx, offset)
	if to := taken.Add(-margin); err == nil && !taken.IsZero() && to.After(aim.NotBefore) {
		return l.env.Backend.Seek(ctx, subscription, to)
	}
	return err
}
