package ingest

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsub/pulsub/internal/backend"
)

// The model is Google's: a stream that reads on is shown the oldest waiting message within a period, and others at will.
func TestProgressNeverPassesAMessageThatWaits(t *testing.T) {
	const period = 10 * time.Second
	rapid.Check(t, func(t *rapid.T) {
		var a activity
		var waiting []time.Time
		now := time.Unix(1000, 0)
		known, open, inHand, unshown := now, false, -1, time.Duration(0)
		for _, step := range rapid.SliceOfN(rapid.SampledFrom([]string{"publish", "publish", "take", "fail", "store", "store", "flip"}), 0, 300).Draw(t, "steps") {
			now, unshown = now.Add(time.Second), unshown+time.Second
			overdue := unshown >= period/2
			switch {
			case inHand >= 0 && step == "store":
				waiting, inHand = slices.Delete(waiting, inHand, inHand+1), -1
				a.finished(now)
			case inHand >= 0 && (step == "fail" || overdue):
				a.failed()
			case open && inHand < 0 && len(waiting) > 0 && (step == "take" || overdue):
				if inHand = rapid.IntRange(0, len(waiting)-1).Draw(t, "shown"); overdue {
					inHand, unshown = 0, 0
				}
				a.took([]backend.Delivery{{TakenAt: waiting[inHand]}})
			case step == "publish":
				waiting = append(waiting, now)
			case step == "flip" && inHand < 0:
				if open = !open; open {
					a.opened(now)
				} else {
					a.closed(now, backend.ErrUnavailable)
				}
			}
			if known = a.storedUntil(known, now, period); len(waiting) > 0 {
				require.False(t, known.After(waiting[0]), "progress is %v, and a message of %v waits", known, waiting[0])
			}
		}
	})
}
