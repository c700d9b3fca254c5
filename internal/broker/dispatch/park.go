package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// A message that stays unacknowledged at the backend holds up the acknowledgements behind it, and takes
// a place in the window. Parking moves it to Postgres. Past the limit it simply stays at the backend.
var (
	parkLimit = tally{messages: 100_000, bytes: 1 << 30}
	// parkPerCommit keeps a commit, which publishers share, short.
	parkPerCommit = tally{messages: 1000, bytes: 4 << 20}
)

// parkEvery is in ticks. It spares a message that is given back and taken again at once.
const parkEvery = 10

// park moves the messages that were given back, are delayed, or have been out for long.
func (f *feed) park(now time.Time) {
	s := f.sub
	if now.Sub(f.parkScanAt) < parkEvery*s.env.Timing.Tick || f.inWindow.messages == 0 || f.traffic.unacked+len(f.returned)+len(f.delayed) == 0 {
		return
	}
	f.parkScanAt = now
	var taken tally
	var messages []*message
	var writes store.Writes
	for _, m := range f.held {
		if s.parked.reached(parkLimit) {
			break
		}
		if taken.reached(parkPerCommit) {
			f.parkScanAt = time.Time{} // The next tick goes on.
			break
		}
		overdue := m.redeliveries > 0 || !m.dueAt.IsZero() || (!m.deliveredAt.IsZero() && now.Sub(m.deliveredAt) > s.env.Timing.ParkAfter)
		if overdue && !m.parking && !m.parked && !m.settled {
			m.parking = true
			s.parked.add(m)
			taken.add(m)
			messages = append(messages, m)
			writes.Park = append(writes.Park, m.record())
		}
	}
	if len(messages) > 0 {
		s.env.Journal.Write(writes, func(err error) { f.afterParking(messages, err) })
	}
}

func (f *feed) afterParking(messages []*message, err error) {
	if err != nil {
		return // The topic is being unloaded.
	}
	f.sub.mu.Lock()
	defer f.sub.mu.Unlock()
	var committedMeanwhile []store.ParkedKey
	for _, m := range messages {
		if m.parking = false; m.settled {
			f.sub.parked.remove(m)
			committedMeanwhile = append(committedMeanwhile, m.parkedKey())
			continue
		}
		m.parked, m.entry = true, nil
		f.acknowledge(m)
	}
	if len(committedMeanwhile) > 0 {
		f.sub.env.Journal.Write(store.Writes{Unpark: committedMeanwhile}, nil)
	}
}

// fetchParked fills in the deliveries whose messages are parked. It is called without the lock.
func (s *Subscription) fetchParked(ctx context.Context, messages []*message, deliveries []pulsar.Delivery) error {
	var keys []store.ParkedKey
	for i, m := range messages {
		if deliveries[i].Entry == nil {
			keys = append(keys, m.parkedKey())
		}
	}
	if len(keys) == 0 {
		return nil
	}
	entries, err := s.env.Store.ParkedEntries(ctx, keys)
	if err != nil {
		return err
	}
	for i, m := range messages {
		if deliveries[i].Entry == nil {
			// One is gone only if it has just expired, been deleted, or been committed at another owner.
			if deliveries[i].Entry = entries[m.parkedKey()]; deliveries[i].Entry == nil {
				return fmt.Errorf("%w: a parked message is gone", ErrGone)
			}
		}
	}
	return nil
}

// A parked message is in Postgres, so it remains when the backend loses or drops it. It is then the only kind
// that a cursor can have before its log's start.

// parkedBeforeStart lists the parked messages from an offset up to the log's start, as cursor.Reopen takes them.
func (f *feed) parkedBeforeStart(from int64) (messages []store.Point) {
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

// skipExceptParked is cursor.SkipTo, for a point at or past the log's start.
func (f *feed) skipExceptParked(point store.Point, parked []store.Point) (skipped int64, ok bool) {
	if skipped, ok = f.cursor.SkipTo(point); !ok {
		return 0, false
	}
	f.cursor.Reopen(parked)
	return skipped - int64(len(parked)), true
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
