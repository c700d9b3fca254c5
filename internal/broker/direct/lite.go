package direct

import (
	"context"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/store"
)

// byCursor is the tracker on Lite. Lite's cursor is the sample, and the backlog is what the index has past it.
type byCursor struct {
	*Subscription
	// cursor is Lite's as of the sample. mu guards it.
	cursor int64
}

// ObserveCursor takes the backend's cursor, as of a call that began at a time. It may have moved either way.
func (s *Subscription) ObserveCursor(ctx context.Context, entry int64, at time.Time) error {
	lite, ok := s.tracker.(*byCursor)
	if !ok || !s.moving.TryLock() {
		return nil
	}
	defer s.moving.Unlock()
	if at.Before(s.SampledAt()) {
		return nil // It may be from before a seek.
	}
	return lite.setCursor(ctx, entry, at)
}

func (s *byCursor) setCursor(ctx context.Context, entry int64, at time.Time) error {
	mark, _, err := s.log.Lite().AtEntry(ctx, entry)
	if err != nil {
		return err
	}
	return <-s.change(func(g *gauge) { g.mark, g.sample, s.cursor = mark, backend.Sample{At: at}, entry })
}

func (s *byCursor) seek(ctx context.Context, offset int64) error {
	offset = min(offset, s.log.End().Offset)
	if err := s.log.Rewind(ctx, s.resource, offset, ledger.RewindOptions{Direct: true}); err != nil {
		return err
	}
	return s.setCursor(ctx, s.log.PositionAt(offset).Entry, time.Now())
}

// backlog finds the cursor again, since the index may have got further since the sample.
func (s *byCursor) backlog(ctx context.Context) (mark store.Point, messages, bytes int64, err error) {
	s.mu.Lock()
	mark, entry, sampled := s.gauge.mark, s.cursor, !s.gauge.sample.At.IsZero()
	s.mu.Unlock()
	var ahead int64
	if start := s.log.Start(); sampled {
		mark, ahead, err = s.log.Lite().AtEntry(ctx, entry)
	} else if mark.Offset < start.Offset {
		mark = start
	}
	end := s.log.Reach()
	span := end.Offset - mark.Offset
	if span <= ahead {
		return mark, 0, 0, err
	}
	return mark, span - ahead, int64(float64(end.Bytes-mark.Bytes) * float64(span-ahead) / float64(span)), err
}
