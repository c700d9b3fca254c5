package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"cloud.google.com/go/pubsub/v2"
	liteapi "cloud.google.com/go/pubsublite/apiv1"
	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"cloud.google.com/go/pubsublite/pscompat"
	"golang.org/x/sync/errgroup"
	"google.golang.org/api/option"

	"github.com/pulsub/pulsub/internal/workers/spec"
)

const liteLocation = "projects/" + project + "/locations/us-central1-a"

// liteClients are Google's own.
type liteClients struct {
	options []option.ClientOption
	admin   *liteapi.AdminClient
	stats   *liteapi.TopicStatsClient
}

func dialLite(ctx context.Context, options []option.ClientOption) (c liteClients, err error) {
	c.options = options
	if c.admin, err = liteapi.NewAdminClient(ctx, options...); err != nil {
		return c, err
	}
	if c.stats, err = liteapi.NewTopicStatsClient(ctx, options...); err != nil {
		err = errors.Join(err, c.admin.Close())
	}
	return c, err
}

func (c liteClients) close() error { return errors.Join(c.admin.Close(), c.stats.Close()) }

// inOrder is a flow's publish for a client that takes one message at a time.
func inOrder(send sender) func(context.Context, func(int) bool, func(int)) error {
	return func(_ context.Context, admit func(int) bool, acknowledged func(int)) error {
		waits := make(chan func() error, liteOutstanding)
		var results errgroup.Group
		results.Go(func() (failure error) {
			for wait := range waits {
				if err := wait(); err != nil {
					failure = err
				} else {
					acknowledged(1)
				}
			}
			return failure
		})
		var err error
		for err == nil && admit(1) {
			var wait func() error
			if wait, err = send(); err == nil {
				waits <- wait
			}
		}
		close(waits)
		return errors.Join(err, results.Wait())
	}
}

func (b *bench) newLiteTopic(ctx context.Context) (topic string, subscriptions []string, err error) {
	b.topics++
	id := "bench-" + strconv.Itoa(b.topics)
	made, err := b.lite.admin.CreateTopic(ctx, &pb.CreateTopicRequest{Parent: liteLocation, TopicId: id, Topic: &pb.Topic{
		PartitionConfig: &pb.Topic_PartitionConfig{Count: 1, Dimension: &pb.Topic_PartitionConfig_Capacity_{
			Capacity: &pb.Topic_PartitionConfig_Capacity{PublishMibPerSec: liteIn, SubscribeMibPerSec: liteOut},
		}},
		RetentionConfig: &pb.Topic_RetentionConfig{PerPartitionBytes: 30 << 30},
	}})
	if err != nil {
		return "", nil, err
	}
	topic = made.GetName()
	b.undo = append(b.undo, func(ctx context.Context) error {
		return b.lite.admin.DeleteTopic(ctx, &pb.DeleteTopicRequest{Name: topic})
	})
	for i := range liteSubscriptions {
		made, err := b.lite.admin.CreateSubscription(ctx, &pb.CreateSubscriptionRequest{
			Parent: liteLocation, SubscriptionId: fmt.Sprint(id, "-", i), Subscription: &pb.Subscription{
				Topic: topic, DeliveryConfig: &pb.Subscription_DeliveryConfig{DeliveryRequirement: pb.Subscription_DeliveryConfig_DELIVER_AFTER_STORED},
			},
		})
		if err != nil {
			return "", nil, err
		}
		subscriptions = append(subscriptions, made.GetName())
	}
	return topic, subscriptions, nil
}

// openPscompat gives the large batches as much room as pulsub's rows have.
func (b *bench) openPscompat(large bool) func(context.Context) (flow, error) {
	return func(ctx context.Context) (f flow, err error) {
		var publishing pscompat.PublishSettings
		var receiving pscompat.ReceiveSettings
		if large {
			publishing.CountThreshold, publishing.ByteThreshold = liteBatch, pscompat.MaxPublishRequestBytes
			receiving.MaxOutstandingMessages = liteOutstanding
		}
		topic, subscriptions, err := b.newLiteTopic(ctx)
		if err != nil {
			return f, err
		}
		publisher, err := pscompat.NewPublisherClientWithSettings(ctx, topic, publishing, b.lite.options...)
		if err != nil {
			return f, err
		}
		b.undo = append(b.undo, func(context.Context) error {
			publisher.Stop()
			return nil
		})
		f.liteTopic, f.publish = topic, inOrder(func() (func() error, error) {
			result := publisher.Publish(ctx, &pubsub.Message{Data: filler})
			return func() error {
				_, err := result.Get(ctx)
				return err
			}, nil
		})
		for _, subscription := range subscriptions {
			subscriber, err := pscompat.NewSubscriberClientWithSettings(ctx, subscription, receiving, b.lite.options...)
			if err != nil {
				return f, err
			}
			f.consumes = append(f.consumes, func(ctx context.Context, handle func([]byte)) error {
				return subscriber.Receive(ctx, func(_ context.Context, m *pubsub.Message) {
					handle(m.Data)
					m.Ack()
				})
			})
		}
		return f, nil
	}
}

// openPulsub makes a Pulsar topic of one Lite partition at its full capacity, and gets ready to consume it.
func (b *bench) openPulsub(ctx context.Context, read reader) (t topic, f flow, err error) {
	if t, err = b.newTopic(ctx, onPulsar); err != nil {
		return t, f, err
	}
	var resources struct{ Partitions []struct{ Topic string } }
	second := topic{name: t.name, subscription: t.subscription + "-second"}
	_, err = b.publisher(ctx, second, map[string]any{"subscriptionToCreate": second.subscription})
	if err = errors.Join(err,
		b.call(ctx, http.MethodPut, "/pulsub/v1/capacity?topic="+t.name, fmt.Appendf(nil, `{"publishMiBPerSec":%d,"subscribeMiBPerSec":%d}`, liteIn, liteOut), nil),
		b.call(ctx, http.MethodGet, "/pulsub/v1/resources?topic="+t.name, nil, &resources),
	); err != nil {
		return t, f, err
	}
	f.liteTopic = resources.Partitions[0].Topic
	for _, subscribed := range []topic{t, second} {
		consume, err := read(ctx, subscribed)
		if err != nil {
			return t, f, err
		}
		f.consumes = append(f.consumes, consume)
	}
	return t, f, nil
}

func litePublishSettings() map[string]any {
	return map[string]any{"maxOutstanding": liteOutstanding, "batchCount": liteBatch, "batchBytes": 2 * liteBatch * messageBytes}
}

func (b *bench) openWorkers(ctx context.Context) (flow, error) {
	t, f, err := b.openPulsub(ctx, b.readByWorker)
	if err != nil {
		return f, err
	}
	p, err := b.publisher(ctx, t, litePublishSettings())
	f.publish = inOrder(sendByWorker(ctx, p, plain))
	return f, err
}

func (b *bench) openHosted(ctx context.Context) (flow, error) {
	t, f, err := b.openPulsub(ctx, b.readOverHTTP)
	if err != nil {
		return f, err
	}
	path, err := b.host(ctx, topic{name: t.name, subscription: t.subscription + "-publisher"}, spec.Publish, litePublishSettings())
	f.publish = func(ctx context.Context, admit func(int) bool, acknowledged func(int)) error {
		var callers errgroup.Group
		for range liteOutstanding / liteBatch {
			callers.Go(func() error {
				for admit(liteBatch) {
					if err := b.post(ctx, path, liteBatch); err != nil {
						return err
					}
					acknowledged(liteBatch)
				}
				return nil
			})
		}
		return callers.Wait()
	}
	return f, err
}
