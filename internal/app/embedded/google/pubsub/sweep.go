package pubsub

import (
	"context"
	"maps"
	"slices"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/pulsub/pulsub/internal/app/embedded/google/storage"
	"github.com/pulsub/pulsub/internal/base/parallel"
)

const (
	sweepInterval = 30 * time.Second
	// sweepWorkers topics are swept at once, which leaves connections for readers.
	sweepWorkers = 2
	// reapRows keeps one DELETE short, even if each row has 10 MB.
	reapRows = 100
	// activityStep is how far the stored time of last use may lag. The shortest expiration is a day.
	activityStep = time.Hour
)

func (b *broker) sweepLoop() {
	for {
		select {
		case <-time.After(sweepInterval):
		case <-b.db.Done():
			return
		}
		if err := b.sweep(context.Background()); err != nil && b.db.Err() == nil {
			b.Logger.Warn("the local Pub/Sub could not trim old messages, and will try again", "error", err)
		}
	}
}

// sweepPlan is a topic's settings at the start of a sweep.
type sweepPlan struct {
	config        *pb.Topic
	subscriptions map[*subscription]*pb.Subscription
}

// sweep deletes idle subscriptions, drops what retention no longer keeps, and removes deleted topics.
// A topic with nothing to drop costs no write, and no query until its messages are old enough to go.
func (b *broker) sweep(ctx context.Context) error {
	var topics []*topic
	err := b.db.Write(ctx, func(*storage.Group) error {
		topics = slices.Collect(maps.Values(b.logs))
		return nil
	})
	if err != nil {
		return err
	}
	return parallel.All(sweepWorkers, topics, func(t *topic) error { return b.sweepTopic(ctx, t) })
}

func (b *broker) sweepTopic(ctx context.Context, t *topic) error {
	var plan sweepPlan
	err := b.db.Write(ctx, func(g *storage.Group) error {
		b.stageExpirations(g, t)
		plan = t.plan()
		return nil
	})
	if err != nil {
		return err
	}
	if err := b.trim(ctx, t, plan); err != nil {
		return err
	}
	if err := b.reap(t); err != nil {
		return err
	}
	if plan.config != nil || len(plan.subscriptions) > 0 {
		return nil
	}
	return b.db.Write(ctx, func(g *storage.Group) error {
		delete(b.logs, t.id)
		g.Exec(`DELETE FROM pulsub_local.topics WHERE id = $1`, t.id)
		return nil
	})
}

func (t *topic) plan() sweepPlan {
	plan := sweepPlan{config: t.config.Load(), subscriptions: map[*subscription]*pb.Subscription{}}
	for sub := range t.subscriptions {
		plan.subscriptions[sub] = sub.config.Load()
	}
	return plan
}

func (b *broker) stageExpirations(g *storage.Group, t *topic) {
	for sub := range t.subscriptions {
		config := sub.config.Load()
		ttl := config.ExpirationPolicy.GetTtl()
		if ttl == nil {
			continue
		}
		if idle, unsaved := sub.activity(); idle > ttl.AsDuration() {
			b.Logger.Info("the local Pub/Sub deleted a subscription under its expiration policy", "subscription", config.Name)
			b.stageDelete(g, sub)
		} else if unsaved > activityStep {
			sub.stageCursor(g)
		}
	}
}

// activity says how long the subscription has been idle, and by how much Postgres overstates that.
func (s *subscription) activity() (idle, unsaved time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.consumers) > 0 {
		s.touch()
	}
	return s.broker.now().Sub(time.UnixMicro(s.activeAt)), time.Duration(s.activeAt-s.savedActiveAt) * time.Microsecond
}

// trim moves the start of the log up to the oldest message that anything still needs.
func (b *broker) trim(ctx context.Context, t *topic, plan sweepPlan) error {
	if e := t.extent(); e.trimmed == e.head {
		return nil
	}
	topicAge, err := b.topicAge(t)
	if err != nil {
		return err
	}
	found := map[*subscription]ages{}
	for sub := range plan.subscriptions {
		if found[sub], err = b.agesOf(sub); err != nil {
			return err
		}
	}
	return b.db.Write(ctx, func(g *storage.Group) error {
		if now := t.plan(); now.config != plan.config || !maps.Equal(now.subscriptions, plan.subscriptions) {
			return nil // The ages are for other settings. The next sweep will do.
		}
		keep := min(t.extent().head, max(topicAge, t.retainedFrom))
		for sub, a := range found {
			keep = min(keep, sub.dropBelow(a.expired()), sub.replayableFrom(a))
		}
		t.stageTrim(g, keep)
		return nil
	})
}

// dropBelow gives up the messages before an offset, and returns the oldest unacknowledged one.
func (s *subscription) dropBelow(offset int64) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if offset > s.window.acked.floor() {
		s.window.ackBelow(offset)
		s.broker.saveSoon(s)
		s.wakeIfBacklog()
	}
	return s.window.acked.floor()
}

func (t *topic) stageTrim(g *storage.Group, offset int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if offset > t.committed.trimmed {
		t.committed.trimmed = offset
		g.Exec(`UPDATE pulsub_local.topics SET trimmed = $2 WHERE id = $1`, t.id, offset)
	}
}

// reap removes the rows that trim gave up, a few at a time and beside the writer.
func (b *broker) reap(t *topic) error {
	const query = `
		DELETE FROM pulsub_local.batches WHERE topic_id = $1 AND end_offset <= $3 AND first_offset = ANY (ARRAY(
			SELECT first_offset FROM pulsub_local.batches
			WHERE topic_id = $1 AND first_offset >= $2 AND first_offset < $3 ORDER BY first_offset LIMIT $4))
		RETURNING end_offset`
	trimmed := t.extent().trimmed
	for t.reaped < trimmed {
		var end int64
		reached := t.reaped
		err := b.db.Query(query, []any{t.id, t.reaped, trimmed, reapRows}, []any{&end}, func() error {
			reached = max(reached, end)
			return nil
		})
		if err != nil || reached == t.reaped {
			return err
		}
		t.reaped = reached
	}
	return nil
}
