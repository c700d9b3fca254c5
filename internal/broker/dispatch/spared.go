package dispatch

import (
	"cmp"
	"slices"

	"github.com/pulsub/pulsub/store"
)

// A parked message is in Postgres, so it is spared when the backend loses or drops it. It is then the only kind
// that a cursor can have before its log's start.

// spared lists the parked messages from an offset up to the log's start, as cursor.Reopen takes them.
func (f *feed) spared(from int64) (messages []store.Point) {
	start := f.log.Start().Offset
	if f.cursor.Mark().Offset >= start {
		return nil
	}
	for _, m := range f.held {
		if m.isInPostgres() && from <= m.offset && m.offset < start {
			messages = append(messages, store.Point{Offset: m.offset, Bytes: int64(m.size)})
		}
	}
	slices.SortFunc(messages, func(a, b store.Point) int { return cmp.Compare(a.Offset, b.Offset) })
	return messages
}

func (m *message) isInPostgres() bool { return (m.parked || m.parking) && !m.settled }

// skipSparing is cursor.SkipTo, for a point at or past the log's start.
func (f *feed) skipSparing(point store.Point, spared []store.Point) (skipped int64, ok bool) {
	if skipped, ok = f.cursor.SkipTo(point); !ok {
		return 0, false
	}
	f.cursor.Reopen(spared)
	return skipped - int64(len(spared)), true
}

// OnlyAtBackend counts a partition's unacknowledged messages before an offset that are not parked.
func (s *Subscription) OnlyAtBackend(partition int, before int64) (count int64) {
	s.onFeed(partition, func(f *feed) {
		s.storeAcks()
		count = f.cursor.UnackedBefore(before)
		for _, m := range f.held {
			if m.isInPostgres() && m.offset < before {
				count--
			}
		}
	})
	return count
}
