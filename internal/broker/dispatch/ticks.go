package dispatch

import (
	"context"
	"slices"
	"time"
)

func (s *Subscription) maintain(ctx context.Context) {
	ticker := time.NewTicker(s.env.Timing.Tick)
	defer ticker.Stop()
	for slow := false; ; {
		var now time.Time
		select {
		case <-ctx.Done():
			return
		case now = <-ticker.C:
		case <-s.nudged:
		}
		s.mu.Lock()
		if ctx.Err() == nil {
			s.storeAcks()
			if !now.IsZero() {
				s.tick(now)
				s.ticksSlowly = s.isQuiet()
			}
			s.assign()
			if slow != s.ticksSlowly {
				slow = s.ticksSlowly
				ticker.Reset(s.tickEvery())
			}
		}
		s.mu.Unlock()
	}
}

func (s *Subscription) tick(now time.Time) {
	s.expireReceipts(now)
	s.forgetConsumers(now)
	busy := s.waiting > 0 || len(s.receipts) > 0
	for _, c := range s.attached {
		c.expire(now)
		busy = busy || c.permits > 0 || len(c.out) > 0
	}
	if busy {
		s.lastUsed = now
	} else if now.Sub(s.lastUsed) > s.env.Timing.Idle && !slices.ContainsFunc(s.feeds, (*feed).hasNackDelay) {
		s.closeStreams()
		return
	}
	// A rate earns its budget back without any event.
	if s.waiting > 0 && slices.ContainsFunc(s.feeds, func(f *feed) bool { return f.available() > 0 }) {
		s.announce()
	}
	for _, f := range s.feeds {
		if f.stream != nil {
			f.releaseDue(now)
			f.relaxOrder()
			f.watchGap(now)
			f.seekPastSkipped()
			f.extendAckDeadlines(now)
			f.park(now)
		}
	}
}

// slowTickFactor is how much slower a subscription with nothing to time ticks. Thousands of consumers that only wait
// would otherwise keep a core busy.
const slowTickFactor = 20

// isQuiet tells that no message is in hand or missing, so that a tick could only find the consumers gone.
func (s *Subscription) isQuiet() bool {
	return len(s.receipts) == 0 && !slices.ContainsFunc(s.feeds, func(f *feed) bool {
		return f.stream != nil && (len(f.held)+len(f.foreign)+len(f.early) > 0 || f.frontier < f.log.End().Offset || f.gap.reading)
	})
}

// resumeTicks brings the ticks back. Whatever may end the quiet calls it: an arrival, a commit, a new stream.
func (s *Subscription) resumeTicks() {
	if s.ticksSlowly {
		s.ticksSlowly = false
		s.nudge()
	}
}

func (s *Subscription) tickEvery() time.Duration {
	if s.ticksSlowly {
		return slowTickFactor * s.env.Timing.Tick
	}
	return s.env.Timing.Tick
}
