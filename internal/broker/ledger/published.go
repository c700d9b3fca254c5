package ledger

import "github.com/pulsub/pulsub/store"

// PublishedAt is the time in epoch milliseconds of a segment's first message from an offset on, or 0 if it has none.
func PublishedAt(segment store.Segment, offset int64) int64 {
	for point, millis := range messages(segment) {
		if point.Offset >= offset {
			return millis
		}
	}
	return 0
}
