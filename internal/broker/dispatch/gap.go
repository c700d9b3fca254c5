package dispatch

import (
	"context"
	"time"

	"github.com/pulsub/pulsub/internal/broker/ledger"
)

const (
	// The patience doubles up to 64 times. The margin goes on to about a day, for an owner whose clock was far ahead.
	maxBackoff       = 6
	maxMarginBackoff = 13
	// leapAfter is how many arrivals are dropped before it is worth asking whether a seek would be quicker.
	leapAfter = 1000
	// stuckPatience is in SilencePatience: five minutes, well after what holds up a key has been parked.
	stuckPatience = 60
)

// gap is a feed's wait for a committed message that has not come. Calls to the backend cannot be fenced,
// so a deposed owner's late acknowledgement can leave such a hole; so can a dead owner's leases.
type gap struct {
	since    time.Time
	attempts int
	reading  bool
	// passed counts the arrivals that the cursor had left behind. reached is when the backend took the latest arrival.
	passed  int
	reached time.Time
	// stuckAt is the frontier, and stuckSince when it got there.
	stuckAt    int64
	stuckSince time.Time
}

func (f *feed) watchGap(now time.Time) {
	// Under order per key, a later message is no sign that an earlier one is lost.
	overtaken, patience := f.ahead > 0 && !f.sub.env.OrderPerKey, f.sub.env.Timing.SilencePatience
	if overtaken {
		patience = f.sub.env.Timing.GapPatience
	}
	// While it waits for acknowledgements, the backend may rightly send nothing.
	withheld := !overtaken && f.leased.messages > len(f.early)+f.ahead
	switch {
	case f.gap.reading || f.stream.failure != nil || f.frontier >= f.log.End().Offset:
		f.gap.since, f.gap.stuckSince = time.Time{}, time.Time{}
	case f.isStuck(now):
		f.readAgain()
	case withheld:
		f.gap.since = time.Time{}
	case f.gap.since.IsZero():
		f.gap.since = now
	case now.Sub(f.gap.since) > patience<<min(f.gap.attempts, maxBackoff):
		f.readAgain()
	}
}

// isStuck finds a hole under order per key, where the other keys' traffic may never fall silent.
func (f *feed) isStuck(now time.Time) bool {
	if !f.sub.env.OrderPerKey {
		return false
	}
	if f.gap.stuckSince.IsZero() || f.gap.stuckAt != f.frontier || f.isHalfFull() {
		f.gap.stuckAt, f.gap.stuckSince = f.frontier, now
	}
	return now.Sub(f.gap.stuckSince) > (stuckPatience*f.sub.env.Timing.SilencePatience)<<min(f.gap.attempts, maxBackoff)
}

// readAgain seeks the backend back.
func (f *feed) readAgain() {
	if f.gap.attempts >= maxBackoff && f.frontier == f.cursor.Mark().Offset {
		f.source.expireDropped()
	}
	margin := f.sub.env.Timing.seekMargin() << min(f.gap.attempts, maxMarginBackoff)
	f.gap.attempts++
	f.sub.env.Logger.Warn("a committed message has not arrived; reading it again",
		"resource", f.stored.Resource, "position", f.log.PositionAt(f.frontier).String(), "attempt", f.gap.attempts)
	f.source.seek(margin, time.Time{})
}

// expireDropped gives up the missing messages that are past the topic's retention, since no seek can bring those. It
// comes only after minutes of seeks, because the subscription itself may hold them for longer.
func (f pubSubSource) expireDropped() {
	ctx, missingUntil := f.stream.ctx, f.log.End().Offset
	for offset := range f.held {
		if offset >= f.frontier {
			missingUntil = min(missingUntil, offset)
		}
	}
	f.sub.tasks.Go(func() {
		var expired int64
		retained, err := f.log.Earliest(ctx, time.Now())
		if err == nil {
			expired, err = f.sub.Advance(ctx, Expired, Move{Partition: f.log.Index, Offset: min(missingUntil, retained.Offset)})
		}
		if expired > 0 || (err != nil && ctx.Err() == nil) {
			f.sub.env.Logger.Warn("expiring unacknowledged messages that Google has dropped", "resource", f.stored.Resource, "messages", expired, "error", err)
		}
	})
}

// passOver drops an arrival that is not needed.
func (f *feed) passOver(m *message) {
	f.gap.since, f.gap.passed = time.Time{}, f.gap.passed+1
	f.acknowledge(m)
}

// leapIfBehind seeks the backend forward, over a large backlog that was skipped or has expired.
// A seek that landed behind the stream would bring the same messages, and so itself, again and again.
func (f *feed) leapIfBehind() {
	if f.gap.passed >= leapAfter && f.gap.attempts == 0 && !f.gap.reading && len(f.foreign) == 0 {
		margin := f.sub.env.Timing.seekMargin()
		f.gap.passed = 0
		f.source.seek(margin, f.gap.reached.Add(margin))
	}
}

// seek aims before the first message that only the backend holds, unless that is before notBefore.
func (f pubSubSource) seek(margin time.Duration, notBefore time.Time) {
	from := f.frontier
	for _, m := range f.held {
		if m.ackID != "" && !m.settled {
			from = min(from, m.offset)
		}
	}
	f.gap.reading = true
	// Ending the stream ends the seek too, which would otherwise land on top of a reset's.
	ctx, last := f.stream.ctx, max(f.log.End().Offset-1, 0)
	f.sub.tasks.Go(func() {
		f.afterSeek(ctx, f.log.Rewind(ctx, f.stored.Resource, min(from, last), ledger.RewindOptions{Margin: margin, NotBefore: notBefore}))
	})
}

func (f pubSubSource) afterSeek(streaming context.Context, err error) {
	f.sub.mu.Lock()
	defer f.sub.mu.Unlock()
	f.gap.reading = false
	if streaming.Err() != nil || f.stream == nil {
		return
	}
	if err != nil {
		f.sub.env.Logger.Warn("seeking failed", "resource", f.stored.Resource, "error", err)
		return
	}
	// Later messages that fill the window would keep the missing one out. They come again after it.
	if !f.isHalfFull() {
		return
	}
	var ids []string
	for _, m := range f.held {
		if m.ahead {
			ids = append(ids, f.unlease(m))
			f.drop(m)
		}
	}
	f.sub.background(func(ctx context.Context) { f.extend(ctx, ids, 0) })
}
