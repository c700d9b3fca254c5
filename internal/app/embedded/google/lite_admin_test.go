package google_test

import (
	"io"
	"math"
	"testing"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
)

func TestLiteRefusesBadTopics(t *testing.T) {
	l := startLite(t, 2)
	type request = pb.CreateTopicRequest
	capacity := func(r *request) *pb.Topic_PartitionConfig_Capacity { return r.Topic.PartitionConfig.GetCapacity() }
	for reason, spoil := range map[string]func(*request){
		"invalid location":    func(r *request) { r.Parent = "projects/123/locations/local" },
		"needs a reservation": func(r *request) { r.Parent = "projects/123/locations/us-central1" },
		`id "goog-topic"`:     func(r *request) { r.TopicId = "goog-topic" },
		`id "a/topics/b"`:     func(r *request) { r.TopicId = "a/topics/b" },
		"topic is missing":    func(r *request) { r.Topic = nil },
		"count is 0":          func(r *request) { r.Topic.PartitionConfig.Count = 0 },
		"is 17: it must be":   func(r *request) { capacity(r).PublishMibPerSec = 17 },
		"is 33: it must be":   func(r *request) { capacity(r).SubscribeMibPerSec = 33 },
		"is 3: it must be":    func(r *request) { capacity(r).SubscribeMibPerSec = 3 },
		"30 GiB":              func(r *request) { r.Topic.RetentionConfig.PerPartitionBytes-- },
		"it must be positive": func(r *request) { r.Topic.RetentionConfig.Period = durationpb.New(0) },
	} {
		req := &request{Parent: zone, TopicId: "other", Topic: liteTopic(1)}
		spoil(req)
		err := errOf(l.CreateTopic(l.ctx, req))
		requireCode(t, codes.InvalidArgument, err)
		require.ErrorContains(t, err, reason)
	}
	requireCode(t, codes.AlreadyExists, errOf(l.CreateTopic(l.ctx, &request{Parent: zone, TopicId: "orders", Topic: liteTopic(1)})))
	require.ErrorContains(t, l.update(liteTopic(1), "partition_config.count"), "can only grow")
	requireCode(t, codes.InvalidArgument, l.update(liteTopic(3)))
	requireCode(t, codes.InvalidArgument, l.update(liteTopic(3), "partition_config.count", "name"))
	requireCode(t, codes.InvalidArgument, l.update(&pb.Topic{Name: liteOrders}, "partition_config"))
	requireCode(t, codes.InvalidArgument, errOf(l.CreateSubscription(l.ctx, &pb.CreateSubscriptionRequest{
		Parent: "projects/123/locations/us-central1-b", SubscriptionId: "far", Subscription: &pb.Subscription{Topic: liteOrders},
	})))

	require.Equal(t, []string{liteOrders}, l.LiteTopicNames())
	unchanged, err := l.GetTopic(l.ctx, &pb.GetTopicRequest{Name: liteOrders})
	require.NoError(t, err)
	require.True(t, proto.Equal(liteTopic(2), unchanged))
}

func TestLiteSubscriptionsOutliveTheirTopic(t *testing.T) {
	l := startLite(t, 1)
	l.publish("ab")
	l.ok(l.CreateSubscription(l.ctx, &pb.CreateSubscriptionRequest{
		Parent: zone, SubscriptionId: "late", Subscription: &pb.Subscription{Topic: liteOrders}, SkipBacklog: true,
	}))
	late := zone + "/subscriptions/late"
	require.Equal(t, map[int64]int64{0: 2}, l.cursors(late))
	require.Empty(t, l.cursors(liteBilling))
	page, err := l.ListTopicSubscriptions(l.ctx, &pb.ListTopicSubscriptionsRequest{Name: liteOrders, PageSize: 1})
	require.NoError(t, err)
	require.Equal(t, []string{liteBilling}, page.Subscriptions)
	page, err = l.ListTopicSubscriptions(l.ctx, &pb.ListTopicSubscriptionsRequest{Name: liteOrders, PageToken: page.NextPageToken})
	require.NoError(t, err)
	require.Equal(t, []string{late}, page.Subscriptions)

	p := l.publisher("")
	l.ok(l.DeleteTopic(l.ctx, &pb.DeleteTopicRequest{Name: liteOrders}))
	p.send(0, liteMessages("c")...)
	requireCode(t, codes.NotFound, errOf(p.Recv()))
	l.ok(l.CreateTopic(l.ctx, &pb.CreateTopicRequest{Parent: zone, TopicId: "orders", Topic: liteTopic(1)}))

	l = l.restart()
	require.Equal(t, []int64{0}, l.publish("d"))
	require.Equal(t, []string{liteBilling, late}, l.LiteSubscriptionNames())
	s := l.subscribe(nil).allow(10, math.MaxInt64)
	require.NoError(t, s.CloseSend())
	require.ErrorIs(t, errOf(s.Recv()), io.EOF, "neither the old topic's messages nor the new one's")
}
