package google_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsublite"
	"cloud.google.com/go/pubsublite/pscompat"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/pulsub/pulsub/internal/app/embedded/google/faults"
)

// These tests use Google's own clients.

func (l *lite) clientOptions() []option.ClientOption {
	return []option.ClientOption{
		option.WithEndpoint(l.Addr()),
		option.WithoutAuthentication(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())),
	}
}

func (l *lite) adminClient() *pubsublite.AdminClient {
	admin, err := pubsublite.NewAdminClient(l.ctx, "us-central1", l.clientOptions()...)
	require.NoError(l.t, err)
	l.t.Cleanup(func() { require.NoError(l.t, admin.Close()) })
	return admin
}

func TestLiteWithGooglesAdminClient(t *testing.T) {
	t.Parallel()
	l := liteOn(start(t))
	admin := l.adminClient()
	const (
		region       = "projects/my-project/locations/us-central1"
		reservation  = region + "/reservations/pool"
		topic        = region + "/topics/events"
		subscription = region + "/subscriptions/audit"
	)
	pool, err := admin.CreateReservation(l.ctx, pubsublite.ReservationConfig{Name: reservation, ThroughputCapacity: 2})
	require.NoError(t, err)
	created, err := admin.CreateTopic(l.ctx, pubsublite.TopicConfig{
		Name: topic, PartitionCount: 2, PublishCapacityMiBPerSec: 4, SubscribeCapacityMiBPerSec: 8,
		PerPartitionBytes: 30 << 30, RetentionDuration: time.Hour, ThroughputReservation: reservation,
	})
	require.NoError(t, err)
	require.Regexp(t, `^projects/\d{12}/locations/us-central1/topics/events$`, created.Name)
	require.Equal(t, pool.Name, created.ThroughputReservation)

	change := pubsublite.TopicConfigToUpdate{
		Name: topic, PartitionCount: 3, PublishCapacityMiBPerSec: 16, RetentionDuration: pubsublite.InfiniteRetention,
	}
	requireCode(t, codes.FailedPrecondition, errOf(admin.UpdateTopic(l.ctx, change)))
	l.ok(admin.UpdateReservation(l.ctx, pubsublite.ReservationConfigToUpdate{Name: reservation, ThroughputCapacity: 3}))
	l.ok(admin.UpdateTopic(l.ctx, change))
	requireCode(t, codes.FailedPrecondition, admin.DeleteReservation(l.ctx, reservation))
	l.ok(admin.CreateSubscription(l.ctx, pubsublite.SubscriptionConfig{
		Name: subscription, Topic: topic, DeliveryRequirement: pubsublite.DeliverImmediately,
	}))
	sub, err := admin.UpdateSubscription(l.ctx, pubsublite.SubscriptionConfigToUpdate{
		Name: subscription, DeliveryRequirement: pubsublite.DeliverAfterStored,
	})
	require.NoError(t, err)
	require.Equal(t, pubsublite.DeliverAfterStored, sub.DeliveryRequirement)

	l = l.restart()
	admin = l.adminClient()
	created.PartitionCount, created.PublishCapacityMiBPerSec, created.RetentionDuration = 3, 16, pubsublite.InfiniteRetention
	listed, err := admin.Topics(l.ctx, region).Next()
	require.NoError(t, err)
	require.Equal(t, created, listed)
	listedSub, err := admin.Subscriptions(l.ctx, region).Next()
	require.NoError(t, err)
	require.Equal(t, sub, listedSub)
	user, err := admin.ReservationTopics(l.ctx, pool.Name).Next()
	require.NoError(t, err)
	require.Equal(t, created.Name, user)

	require.NoError(t, admin.DeleteSubscription(l.ctx, subscription))
	require.NoError(t, admin.DeleteTopic(l.ctx, created.Name))
	require.NoError(t, admin.DeleteReservation(l.ctx, reservation))
	requireCode(t, codes.NotFound, errOf(admin.Reservation(l.ctx, reservation)))
}

// receiver runs a pscompat subscriber that is assigned its partitions, and acknowledges everything.
func (l *lite) receiver() (received <-chan *pubsub.Message, stop func()) {
	client, err := pscompat.NewSubscriberClient(l.ctx, liteBilling, l.clientOptions()...)
	require.NoError(l.t, err)
	ctx, cancel := context.WithCancel(l.ctx)
	messages, done := make(chan *pubsub.Message, 1000), make(chan error, 1)
	go func() {
		defer close(messages)
		done <- client.Receive(ctx, func(_ context.Context, m *pubsub.Message) {
			m.Ack()
			messages <- m
		})
	}()
	return messages, func() {
		cancel()
		require.NoError(l.t, <-done)
	}
}

func TestLiteWithPscompat(t *testing.T) {
	l := startLite(t, 3)
	l.switchOn("lite-gaps=0.5")
	publisher, err := pscompat.NewPublisherClient(l.ctx, liteOrders, l.clientOptions()...)
	require.NoError(t, err)
	defer publisher.Stop()
	const round = 60
	var published []string
	publish := func() {
		var results []*pubsub.PublishResult
		for range round {
			n := strconv.Itoa(len(published))
			published = append(published, n)
			results = append(results, publisher.Publish(l.ctx, &pubsub.Message{
				Data: []byte(n), OrderingKey: "key" + n, Attributes: map[string]string{"n": n},
			}))
		}
		for _, result := range results {
			l.ok(result.Get(l.ctx))
		}
	}
	received, stop := l.receiver()
	heads := map[int64]int64{}
	take := func(n int) (payloads []string) {
		for range n {
			m := <-received
			require.NotNil(t, m, "the subscriber has ended")
			require.Equal(t, "key"+m.Attributes["n"], m.OrderingKey)
			id, err := pscompat.ParseMessageMetadata(m.ID)
			require.NoError(t, err)
			require.GreaterOrEqual(t, id.Offset, heads[int64(id.Partition)], "in order")
			heads[int64(id.Partition)] = id.Offset + 1
			payloads = append(payloads, string(m.Data))
		}
		return payloads
	}

	l.Faults().LoseNextReply(faults.LitePublishBatch)
	l.Faults().LoseNextReply(faults.LiteCommit)
	publish()
	require.ElementsMatch(t, published, take(round))
	require.Len(t, heads, 3)

	l = l.restart()
	publish()
	require.ElementsMatch(t, published[round:], take(round), "both clients carry on after a restart")

	seek, err := l.adminClient().SeekSubscription(l.ctx, liteBilling, pubsublite.Beginning)
	require.NoError(t, err)
	clear(heads)
	require.ElementsMatch(t, published, take(2*round), "once each, despite the lost reply")
	l.ok(seek.Wait(l.ctx))
	stop()
	require.Equal(t, heads, l.cursors(liteBilling))
}
