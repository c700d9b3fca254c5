package lite

import (
	"context"
	"fmt"
	"sync"
	"time"

	api "cloud.google.com/go/pubsublite/apiv1"
	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"google.golang.org/grpc/codes"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/backend/remote"
	"github.com/pulsub/pulsub/translate"
)

// making lets the calls that create the parts of one whole share their work.
type making struct {
	// wanted has, as keys, an *int64 for each caller: the number of partitions that it needs.
	wanted sync.Map
	// What the last build found or made, and when it ended.
	partitions int64
	err        error
	ended      time.Time
}

// ensure has build make the whole as large as any waiting caller needs, unless a build that ended since this call
// began has done so, or has failed to. Nothing older is trusted, since anyone may delete a resource.
func (b *Backend) ensure(ctx context.Context, path string, partitions int64, build func(partitions int64) (int64, error)) error {
	began := time.Now()
	held, release := b.making.hold(path)
	defer release()
	held.state.wanted.Store(&partitions, nil)
	defer held.state.wanted.Delete(&partitions)

	return b.making.use(ctx, path, func(m *making) error {
		if m.ended.After(began) && m.partitions >= partitions {
			return m.err
		}
		most := partitions
		for key := range m.wanted.Range {
			if count, ok := key.(*int64); ok {
				most = max(most, *count)
			}
		}
		made, err := build(most)
		if ctx.Err() == nil {
			m.partitions, m.err, m.ended = max(made, most), err, time.Now()
		}
		return err
	})
}

// CreateTopic implements backend.Backend. A topic that exists keeps its retention and capacity.
// One that is not of pulsub's form may be grown, but is never made.
func (b *Backend) CreateTopic(ctx context.Context, topic string, retention time.Duration) error {
	err := b.ensure(ctx, b.TopicPath(topic), partitionOf(topic)+1, func(partitions int64) (int64, error) {
		defer b.descriptions.forget(wholeOf(topic))
		found, err := b.getTopic(ctx, topic)
		if remote.HasCode(err, codes.NotFound) && translate.IsOwnedID(wholeOf(topic)) {
			if found, err = b.createTopic(ctx, topic, partitions, retention); remote.HasCode(err, codes.AlreadyExists) {
				found, err = b.getTopic(ctx, topic)
			}
		}
		if count := found.GetPartitionConfig().GetCount(); err != nil || count >= partitions {
			return count, err
		}
		return partitions, b.grow(ctx, topic, partitions)
	})
	return b.describe("create topic", topic, err)
}

func (b *Backend) createTopic(ctx context.Context, topic string, partitions int64, retention time.Duration) (*pb.Topic, error) {
	settings := b.withCapacity(topic, backend.DefaultCapacity)
	settings.PartitionConfig.Count, settings.RetentionConfig.Period = partitions, period(retention)
	if b.reservation != "" {
		settings.ReservationConfig = &pb.Topic_ReservationConfig{ThroughputReservation: b.reservation}
	}
	return remote.Call(ctx, b.writes, &b.admins, func(ctx context.Context, client *api.AdminClient) (*pb.Topic, error) {
		return client.CreateTopic(ctx, &pb.CreateTopicRequest{Parent: b.location, TopicId: wholeOf(topic), Topic: settings})
	})
}

func (b *Backend) grow(ctx context.Context, topic string, partitions int64) error {
	settings := &pb.Topic{Name: b.TopicPath(topic), PartitionConfig: &pb.Topic_PartitionConfig{Count: partitions}}
	err := b.updateTopic(ctx, topic, settings, "partition_config.count")
	if remote.HasCode(err, codes.InvalidArgument) || remote.HasCode(err, codes.FailedPrecondition) {
		// Lite refuses to shrink a topic, which is what this was if someone else has just grown it further.
		if found, _ := b.getTopic(ctx, topic); found.GetPartitionConfig().GetCount() >= partitions {
			return nil
		}
	}
	return err
}

// CreateSubscription implements backend.Backend. The whole starts at the head of each partition that the topic
// has now, and at the start of each that is added later. One that is not of pulsub's form is never made.
func (b *Backend) CreateSubscription(ctx context.Context, topic, subscription string) error {
	err := b.ensure(ctx, b.SubscriptionPath(subscription), 1, func(int64) (int64, error) {
		if !translate.IsOwnedID(wholeOf(subscription)) {
			_, err := b.lookUpTopicOf(ctx, subscription)
			return 1, err
		}
		_, err := remote.Call(ctx, b.writes, &b.admins, func(ctx context.Context, client *api.AdminClient) (*pb.Subscription, error) {
			return client.CreateSubscription(ctx, &pb.CreateSubscriptionRequest{
				Parent: b.location, SubscriptionId: wholeOf(subscription), SkipBacklog: true,
				Subscription: &pb.Subscription{
					Name: b.SubscriptionPath(subscription), Topic: b.TopicPath(topic),
					// Delivered sooner, a message could be lost afterwards, and leave a ledger with an offset that never was.
					DeliveryConfig: &pb.Subscription_DeliveryConfig{DeliveryRequirement: pb.Subscription_DeliveryConfig_DELIVER_AFTER_STORED},
				},
			})
		})
		return 1, remote.Ignore(codes.AlreadyExists, err)
	})
	return b.describe("create subscription", subscription, err)
}

// DeleteTopic implements backend.Backend.
func (b *Backend) DeleteTopic(ctx context.Context, topic string) error {
	defer b.descriptions.forget(topic)
	return b.describe("delete topic", topic, b.deleteWhole(ctx, topic, func(ctx context.Context, client *api.AdminClient) error {
		return client.DeleteTopic(ctx, &pb.DeleteTopicRequest{Name: b.TopicPath(topic)})
	}))
}

// DeleteSubscription implements backend.Backend.
func (b *Backend) DeleteSubscription(ctx context.Context, subscription string) error {
	defer b.topicsOf.forget(subscription)
	return b.describe("delete subscription", subscription, b.deleteWhole(ctx, subscription, func(ctx context.Context, client *api.AdminClient) error {
		return client.DeleteSubscription(ctx, &pb.DeleteSubscriptionRequest{Name: b.SubscriptionPath(subscription)})
	}))
}

func (b *Backend) deleteWhole(ctx context.Context, id string, rpc func(context.Context, *api.AdminClient) error) error {
	switch {
	case id != wholeOf(id):
		return ctx.Err()
	case !translate.IsOwnedID(id):
		return fmt.Errorf("%w: pulsub did not make %q, and leaves it alone", backend.ErrRefused, id)
	}
	return remote.Ignore(codes.NotFound, b.writes.Run(ctx, func(ctx context.Context) error {
		return b.admins.Use(func(client *api.AdminClient) error { return rpc(ctx, client) })
	}))
}
