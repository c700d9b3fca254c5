package ledger

import (
	"context"
	"time"

	"github.com/pulsub/pulsub/store"
)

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

// FirstTakenSince is FirstSince by the backend's clock.
func (l *Log) FirstTakenSince(ctx context.Context, since time.Time) (store.Point, error) {
	offset, isCopy, err := l.env.Store.FirstCopiedSince(ctx, l.id, since)
	if err != nil {
		return store.Point{}, err
	}
	if !isCopy {
		return l.FirstSince(ctx, since)
	}
	point, _, err := l.At(ctx, max(offset, l.Start().Offset))
	return point, err
}
