package dispatch

import (
	"slices"
	"time"
)

// dozeTicks is how many ticks a subscription with nothing to time lets pass. Thousands of consumers that only wait
// would otherwise keep a core busy.
const dozeTicks = 20

// isQuiet tells that no message is in hand or missing, so that a tick could only find the consumers gone.
func (s *Subscription) isQuiet() bool {
	return len(s.receipts) == 0 && !slices.ContainsFunc(s.feeds, func(f *feed) bool {
		return f.stream != nil && (len(f.held)+len(f.foreign)+len(f.early) > 0 || f.frontier < f.log.End().Offset || f.gap.reading)
	})
}

// rouse brings the ticks back. Whatever may end the quiet calls it: an arrival, a commit, a new stream.
func (s *Subscription) rouse() {
	if s.dozing {
		s.dozing = false
		s.nudge()
	}
}

func (s *Subscription) tickEvery() time.Duration {
	if s.dozing {
		return dozeTicks * s.env.Timing.Tick
	}
	return s.env.Timing.Tick
}
