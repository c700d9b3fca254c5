package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/pulsub/pulsub/store"
)

// Mark is the point before a partition's first unacknowledged message. ok is false if it lacks the subscription.
func (s *Subscription) Mark(partition int) (mark store.Point, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at, ok := s.find(partition)
	if !ok {
		return store.Point{}, false
	}
	return s.feeds[at].cursor.Mark(), true
}

// Expire gives up a partition's messages before an offset, and counts them as expired.
func (s *Subscription) Expire(ctx context.Context, partition int, offset int64) (expired int64, err error) {
	s.mu.Lock()
	at, found := s.find(partition)
	if !found || offset <= s.feeds[at].cursor.Mark().Offset {
		s.mu.Unlock()
		return 0, nil
	}
	f := s.feeds[at]
	// An acknowledgement can cover the point while it is being looked up. The next attempt aims past that.
	for skipped := false; !skipped; {
		offset = f.cursor.NextUnacked(offset)
		s.mu.Unlock()
		point, _, err := f.log.At(ctx, offset)
		if err != nil {
			return 0, err
		}
		s.mu.Lock()
		expired, skipped = f.cursor.SkipTo(point)
	}
	outcome := make(chan error, 1)
	f.dropExpired(expired, outcome)
	s.mu.Unlock()
	return expired, <-outcome
}

func (f *feed) dropExpired(count int64, outcome chan<- error) {
	now := time.Now()
	f.traffic.expired.Add(now, count, 0)
	f.traffic.expiredAt, f.traffic.markMovedAt = now, now
	var gone []*message
	for _, m := range f.held {
		if !m.settled && f.cursor.IsAcked(m.offset) {
			f.clearAhead(m)
			gone = append(gone, m)
		}
	}
	var writes store.Writes
	f.settle(now, gone, &writes)
	isSettled := func(m *message) bool { return m.settled }
	f.ready, f.returned = slices.DeleteFunc(f.ready, isSettled), slices.DeleteFunc(f.returned, isSettled)
	f.removeDelayed(isSettled)
	f.advance()
	f.sub.store(writes, gone, outcome)
}
