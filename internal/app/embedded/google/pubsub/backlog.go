package pubsub

import (
	"path"
	"time"
)

// Backlog is what one subscription has not had acknowledged.
type Backlog struct {
	Project, Subscription string
	Messages              int64
	// Oldest is when the first of those messages was published, and zero if there is none.
	Oldest time.Time
}

// Backlogs measures every subscription. It makes a query for each whose oldest message has changed.
func (s *Service) Backlogs() ([]Backlog, error) {
	b := s.broker.Load()
	if err := b.db.Err(); err != nil {
		return nil, err
	}
	var all []Backlog
	for _, name := range b.subscriptions.names() {
		sub, err := b.subscriptions.get(name)
		if err != nil {
			continue // It has just been deleted.
		}
		measured := Backlog{Project: projectOf(name), Subscription: path.Base(name)}
		var first int64
		if measured.Messages, first = sub.unacknowledged(); measured.Messages > 0 {
			if measured.Oldest, err = sub.publishTime(first); err != nil {
				return nil, err
			}
		}
		all = append(all, measured)
	}
	return all, nil
}

func (s *subscription) unacknowledged() (count, first int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	head := s.topic.extent().head
	count = head
	for _, acked := range s.window.acked.below(head) {
		count -= acked.end - acked.start
	}
	return count, s.window.acked.floor()
}

// datedOffset is an offset with its publish time in microseconds.
type datedOffset struct{ offset, published int64 }

func (s *subscription) publishTime(offset int64) (time.Time, error) {
	const query = `SELECT published_at FROM pulsub_local.batches
		WHERE topic_id = $1 AND first_offset <= $2 ORDER BY first_offset DESC LIMIT 1`
	known := s.oldest.Load()
	if known == nil || known.offset != offset {
		known = &datedOffset{offset: offset, published: s.topic.extent().oldest}
		if err := s.broker.db.Query(query, []any{s.topic.id, offset}, []any{&known.published}, func() error { return nil }); err != nil {
			return time.Time{}, err
		}
		s.oldest.Store(known)
	}
	return time.UnixMicro(known.published), nil
}
