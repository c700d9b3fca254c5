package pubsub

import (
	"cmp"
	"context"
	"math"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/pulsub/pulsub/internal/app/embedded/google/host"
	"github.com/pulsub/pulsub/internal/app/embedded/google/storage"
)

// never is an offset that no log reaches.
const never = math.MaxInt64

// Seek acknowledges what was published before a time, and revives what is retained from then on.
// A time in the future clears the backlog, and does nothing to later messages.
func (s *Service) Seek(ctx context.Context, req *pb.SeekRequest) (*pb.SeekResponse, error) {
	if _, ok := req.Target.(*pb.SeekRequest_Snapshot); ok {
		return nil, unimplemented("snapshot")
	}
	if !req.GetTime().IsValid() {
		return nil, host.Invalid("time is missing or out of range: give the time to seek to")
	}
	b := s.broker.Load()
	sub, err := b.findSubscription(ctx, req.Subscription)
	if err != nil {
		return nil, err
	}
	target, targetErr := b.offsetAt(sub.topic, req.GetTime().AsTime())
	ages, agesErr := b.agesOf(sub)
	if err := cmp.Or(targetErr, agesErr); err != nil {
		return nil, err
	}
	return &pb.SeekResponse{}, b.changeSubscription(ctx, req.Subscription, func(g *storage.Group, current *subscription) error {
		if current != sub {
			return host.NotFound(req.Subscription) // It was deleted, and the name taken again.
		}
		sub.seek(max(target, ages.expired()), sub.replayableFrom(ages))
		sub.stageCursor(g)
		return nil
	})
}

func (s *subscription) seek(target, replayableFrom int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	acked := s.window.acked.below(replayableFrom)
	acked.add(0, max(target, s.topic.extent().trimmed))
	s.late = s.lateDeliveries()
	s.window, s.epoch = newWindow(s.window.ordered, acked), host.NewID()
	for c := range s.consumers {
		c.holder.messages, c.holder.bytes = 0, 0
	}
	s.touch()
	s.wakeAll()
}

// ages is the oldest offsets that are young enough for the topic's retention and the subscription's.
type ages struct{ topic, subscription int64 }

// expired is the offset below which even unacknowledged messages are gone.
func (a ages) expired() int64 { return min(a.topic, a.subscription) }

func (b *broker) agesOf(sub *subscription) (a ages, err error) {
	if a.topic, err = b.topicAge(sub.topic); err != nil {
		return a, err
	}
	a.subscription, err = b.offsetAt(sub.topic, b.now().Add(-sub.config.Load().MessageRetentionDuration.AsDuration()))
	return a, err
}

func (b *broker) topicAge(t *topic) (int64, error) {
	retention := t.retention()
	if retention == 0 {
		return never, nil
	}
	return b.offsetAt(t, b.now().Add(-retention))
}

// replayableFrom is the oldest offset that is kept even if acknowledged. It runs on the writer.
func (s *subscription) replayableFrom(a ages) int64 {
	from := max(a.topic, s.topic.retainedFrom)
	if s.config.Load().RetainAckedMessages {
		from = min(from, max(a.subscription, s.retainedFrom))
	}
	return from
}
