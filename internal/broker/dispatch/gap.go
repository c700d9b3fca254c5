package dispatch

import (
	"time"
)

const (
	// The patience doubles up to 64 times. The margin goes on to about a day, for an owner whose clock was far ahead.
	maxBackoff       = 6
	maxMarginBackoff = 13
	// seekPastAfter is how many arrivals are dropped before it is worth asking whether a seek would be quicker.
	seekPastAfter = 1000
	// stuckPatience is in SilencePatience: five minutes, well after what holds up a key has been parked.
	stuckPatience = 60
)

// gap is a feed's wait for a committed message that has not come. Calls to the backend cannot be fenced,
// so a deposed owner's late acknowledgement can leave such a hole; so can what a dead owner was sent.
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
	withheld := !overtaken && f.inWindow.messages > len(f.early)+f.ahead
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

// dropArrival drops an arrival that is not needed.
func (f *feed) dropArrival(m *message) {
	f.gap.since, f.gap.passed = time.Time{}, f.gap.passed+1
	f.acknowledge(m)
}

// seekPastSkipped seeks the backend forward, over a large backlog that was skipped or has expired.
// A seek that landed behind the stream would bring the same messages, and so itself, again and again.
func (f *feed) seekPastSkipped() {
	if f.gap.passed >= seekPastAfter && f.gap.attempts == 0 && !f.gap.reading && len(f.foreign) == 0 {
		margin := f.sub.env.Timing.seekMargin()
		f.gap.passed = 0
		f.source.seek(margin, f.gap.reached.Add(margin))
	}
}
