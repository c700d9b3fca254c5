package dispatch

import (
	"maps"
	"slices"
)

// Under order per key the backend keeps each key's order, and messages are released as they arrive. But for
// a while after a seek, messages from the old position can arrive too, ahead of their keys' earlier ones. So
// after a reset the feed goes by position, as far as its window allows, until it has reached orderedUntil.

// waitsForEarlier tells whether an arrival is held until all before it have come.
func (f *feed) waitsForEarlier() bool { return !f.sub.env.OrderPerKey || f.orderedUntil > 0 }

// relaxOrder releases what waits once the replay is over. Before that it only keeps the window from filling,
// since the backend may send other keys without end before the missing one. Latecomers have the highest
// offsets, and so are the last to go.
func (f *feed) relaxOrder() {
	if f.orderedUntil == 0 {
		return
	}
	count := f.ahead
	switch {
	case f.frontier >= f.orderedUntil:
		f.orderedUntil = 0
	case f.isHalfFull() && 2*f.ahead > f.inWindow.messages:
		count = (count + 1) / 2
	default:
		return
	}
	for _, offset := range slices.Sorted(maps.Keys(f.held)) {
		if m := f.held[offset]; m.ahead && count > 0 {
			count--
			f.clearAhead(m)
			f.enqueue(m)
		}
	}
}
