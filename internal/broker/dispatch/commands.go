package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/pulsub/pulsub/store"
)

// Progress is where a subscription is in one partition.
type Progress struct {
	// Mark is the point before the first unacknowledged message.
	Mark                  store.Point
	Backlog, BacklogBytes int64
	// ActiveAt is when the subscription last had a consumer, or else was created.
	ActiveAt time.Time
}

// Progress is false if the partition lacks the subscription, as every partition lacks a nil one.
func (s *Subscription) Progress(partition int) (progress Progress, ok bool) {
	s.onFeed(partition, func(f *feed) {
		progress, ok = Progress{Mark: f.cursor.Mark(), ActiveAt: f.activeAt}, true
		progress.Backlog, progress.BacklogBytes = f.source.backlog()
	})
	return progress, ok
}

func (s *Subscription) onFeed(partition int, act func(*feed)) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if at, found := s.find(partition); found {
		act(s.feeds[at])
	}
}

// Unacked is the offset of a partition's unacknowledged message that has n before it. It may be past the end.
func (s *Subscription) Unacked(partition int, n int64) (offset int64) {
	s.onFeed(partition, func(f *feed) { offset = f.cursor.NthUnacked(min(n, f.log.End().Offset)) })
	return offset
}

// Reason says why messages are given up, which statistics tell apart.
type Reason bool

// A skip is an operator's wish, and is not counted.
const (
	Skipped Reason = false
	Expired Reason = true
)

// Target names an offset in a partition.
type Target struct {
	Partition int
	Offset    int64
}

// Advance gives up the messages before some offsets, and returns how many once that is durable. It makes no
// call to the backend: the dispatcher drops them as they arrive, or seeks past them if they are many.
// To expire no more than the log has forgotten keeps the parked ones.
func (s *Subscription) Advance(ctx context.Context, why Reason, targets ...Target) (int64, error) {
	var total int64
	var outcomes []chan error
	for _, target := range targets {
		outcome := make(chan error, 1)
		count, moved, err := s.advanceOne(ctx, why, target, outcome)
		if err != nil {
			return total, err
		}
		if total += count; moved {
			outcomes = append(outcomes, outcome)
		}
	}
	for _, outcome := range outcomes {
		if err := <-outcome; err != nil {
			return total, err
		}
	}
	return total, nil
}

func (s *Subscription) advanceOne(ctx context.Context, why Reason, target Target, outcome chan<- error) (count int64, moved bool, err error) {
	var f *feed
	s.onFeed(target.Partition, func(found *feed) { f = found })
	if f == nil {
		return 0, false, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// An acknowledgement can cover the point while it is being looked up. The next attempt aims past that.
	for !moved {
		if s.closed {
			return 0, false, ErrGone
		}
		if min(target.Offset, f.log.End().Offset) <= f.cursor.Mark().Offset {
			return 0, false, nil
		}
		start, keepFrom := f.log.Start().Offset, target.Offset
		if why == Expired && target.Offset <= start {
			keepFrom = 0
		}
		offset := f.cursor.NextUnacked(max(target.Offset, start))
		s.mu.Unlock()
		point, _, err := f.log.At(ctx, offset)
		s.mu.Lock()
		if err != nil {
			return 0, false, err
		}
		s.storeAcks()
		count, moved = f.skipExceptParked(point, f.parkedBeforeStart(keepFrom))
	}
	if count == 0 && !f.unplaced {
		return 0, false, nil
	}
	f.dropPassed(why, count, outcome)
	return count, true, nil
}

func (f *feed) dropPassed(why Reason, count int64, outcome chan<- error) {
	now := time.Now()
	if f.traffic.markMovedAt = now; why == Expired {
		f.traffic.expired.Add(now, count, 0)
		f.traffic.expiredAt = now
	}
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
	f.unplaced = false
	f.source.markMoved()
	f.sub.store(writes, gone, outcome)
}
