package google_test

import (
	"bytes"
	"context"
	"math"
	"testing"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/pulsub/pulsub/internal/app/embedded/google"
)

const (
	zone        = "projects/123/locations/us-central1-a"
	liteOrders  = zone + "/topics/orders"
	liteBilling = zone + "/subscriptions/billing"
)

// lite is a server, and plain gRPC clients of its Lite services that retry nothing.
type lite struct {
	*google.Server
	pb.AdminServiceClient
	pb.PublisherServiceClient
	pb.SubscriberServiceClient
	pb.CursorServiceClient
	pb.TopicStatsServiceClient
	pb.PartitionAssignmentServiceClient
	longrunningpb.OperationsClient
	base *harness
	t    testing.TB
	ctx  context.Context
}

func liteOn(h *harness) *lite {
	conn, err := grpc.NewClient(h.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(h.t, err)
	h.t.Cleanup(func() { require.NoError(h.t, conn.Close()) })
	return &lite{
		h.Server, pb.NewAdminServiceClient(conn), pb.NewPublisherServiceClient(conn), pb.NewSubscriberServiceClient(conn),
		pb.NewCursorServiceClient(conn), pb.NewTopicStatsServiceClient(conn), pb.NewPartitionAssignmentServiceClient(conn),
		longrunningpb.NewOperationsClient(conn), h, h.t, h.ctx,
	}
}

// startLite has the topic orders and its subscription billing.
func startLite(t *testing.T, partitions int64) *lite {
	t.Parallel()
	return liteOn(start(t)).withOrders(liteTopic(partitions))
}

func (l *lite) withOrders(config *pb.Topic) *lite {
	l.ok(l.CreateTopic(l.ctx, &pb.CreateTopicRequest{Parent: zone, TopicId: "orders", Topic: config}))
	l.ok(l.CreateSubscription(l.ctx, &pb.CreateSubscriptionRequest{
		Parent: zone, SubscriptionId: "billing", Subscription: &pb.Subscription{Topic: liteOrders},
	}))
	return l
}

func liteTopic(partitions int64) *pb.Topic {
	return &pb.Topic{
		Name: liteOrders,
		PartitionConfig: &pb.Topic_PartitionConfig{Count: partitions, Dimension: &pb.Topic_PartitionConfig_Capacity_{
			Capacity: &pb.Topic_PartitionConfig_Capacity{PublishMibPerSec: 4, SubscribeMibPerSec: 4},
		}},
		RetentionConfig: &pb.Topic_RetentionConfig{PerPartitionBytes: 30 << 30},
	}
}

func (l *lite) ok(_ any, err error) {
	l.t.Helper()
	require.NoError(l.t, err)
}

// restart keeps the address, so that Google's clients find the new server.
func (l *lite) restart() *lite {
	l.base.config.Listen = l.Addr()
	return liteOn(l.base.restart())
}

func (l *lite) update(config *pb.Topic, paths ...string) error {
	return errOf(l.UpdateTopic(l.ctx, &pb.UpdateTopicRequest{Topic: config, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}}))
}

type litePublisher struct {
	pb.PublisherService_PublishClient
	t testing.TB
}

// publisher opens a stream to partition 0. A client id of one character is repeated to its full length.
func (l *lite) publisher(client string) litePublisher {
	l.t.Helper()
	stream, err := l.Publish(l.ctx)
	require.NoError(l.t, err)
	require.NoError(l.t, stream.Send(&pb.PublishRequest{RequestType: &pb.PublishRequest_InitialRequest{
		InitialRequest: &pb.InitialPublishRequest{Topic: liteOrders, ClientId: bytes.Repeat([]byte(client), 16)},
	}}))
	l.ok(stream.Recv())
	return litePublisher{stream, l.t}
}

func (p litePublisher) send(sequence int64, messages ...*pb.PubSubMessage) {
	p.t.Helper()
	require.NoError(p.t, p.Send(&pb.PublishRequest{RequestType: &pb.PublishRequest_MessagePublishRequest{
		MessagePublishRequest: &pb.MessagePublishRequest{Messages: messages, FirstSequenceNumber: sequence},
	}}))
}

// offsets reads the next reply, and returns the offsets in its ranges.
func (p litePublisher) offsets() (offsets []int64) {
	p.t.Helper()
	reply, err := p.Recv()
	require.NoError(p.t, err)
	for _, r := range reply.GetMessageResponse().CursorRanges {
		for i := range r.EndIndex - r.StartIndex {
			offsets = append(offsets, r.StartCursor.Offset+int64(i))
		}
	}
	return offsets
}

// liteMessages has one message for each character.
func liteMessages(payloads string) (messages []*pb.PubSubMessage) {
	for _, payload := range []byte(payloads) {
		messages = append(messages, &pb.PubSubMessage{Data: []byte{payload}})
	}
	return messages
}

func (l *lite) publish(payloads string) []int64 {
	l.t.Helper()
	p := l.publisher("")
	p.send(0, liteMessages(payloads)...)
	return p.offsets()
}

func atOffset(offset int64) *pb.SeekRequest {
	return &pb.SeekRequest{Target: &pb.SeekRequest_Cursor{Cursor: &pb.Cursor{Offset: offset}}}
}

type liteSubscriber struct {
	pb.SubscriberService_SubscribeClient
	t     testing.TB
	start int64
}

// trySubscribe takes nil for the committed cursor.
func (l *lite) trySubscribe(partition int64, location *pb.SeekRequest) (liteSubscriber, error) {
	l.t.Helper()
	stream, err := l.Subscribe(l.ctx)
	require.NoError(l.t, err)
	require.NoError(l.t, stream.Send(&pb.SubscribeRequest{Request: &pb.SubscribeRequest_Initial{
		Initial: &pb.InitialSubscribeRequest{Subscription: liteBilling, Partition: partition, InitialLocation: location},
	}}))
	reply, err := stream.Recv()
	return liteSubscriber{stream, l.t, reply.GetInitial().GetCursor().GetOffset()}, err
}

func (l *lite) subscribe(location *pb.SeekRequest) liteSubscriber {
	l.t.Helper()
	s, err := l.trySubscribe(0, location)
	require.NoError(l.t, err)
	return s
}

func (s liteSubscriber) allow(messages, size int64) liteSubscriber {
	s.t.Helper()
	require.NoError(s.t, s.Send(&pb.SubscribeRequest{Request: &pb.SubscribeRequest_FlowControl{
		FlowControl: &pb.FlowControlRequest{AllowedMessages: messages, AllowedBytes: size},
	}}))
	return s
}

// take waits for exactly n messages.
func (s liteSubscriber) take(n int) (messages []*pb.SequencedMessage) {
	s.t.Helper()
	for len(messages) < n {
		reply, err := s.Recv()
		require.NoError(s.t, err)
		require.NotEmpty(s.t, reply.GetMessages().GetMessages())
		messages = append(messages, reply.GetMessages().Messages...)
	}
	require.Len(s.t, messages, n)
	return messages
}

// read returns the payloads of the next n messages, joined.
func (s liteSubscriber) read(n int) string {
	s.t.Helper()
	return joined(s.allow(int64(n), math.MaxInt64).take(n))
}

func joined(messages []*pb.SequencedMessage) string {
	var payloads []byte
	for _, m := range messages {
		payloads = append(payloads, m.Message.Data...)
	}
	return string(payloads)
}

func (l *lite) head() int64 {
	l.t.Helper()
	reply, err := l.ComputeHeadCursor(l.ctx, &pb.ComputeHeadCursorRequest{Topic: liteOrders})
	require.NoError(l.t, err)
	return reply.HeadCursor.Offset
}

func (l *lite) stats(from, to int64) *pb.ComputeMessageStatsResponse {
	l.t.Helper()
	reply, err := l.ComputeMessageStats(l.ctx, &pb.ComputeMessageStatsRequest{
		Topic: liteOrders, StartCursor: &pb.Cursor{Offset: from}, EndCursor: &pb.Cursor{Offset: to},
	})
	require.NoError(l.t, err)
	return reply
}

func (l *lite) cursors(subscription string) map[int64]int64 {
	l.t.Helper()
	reply, err := l.ListPartitionCursors(l.ctx, &pb.ListPartitionCursorsRequest{Parent: subscription})
	require.NoError(l.t, err)
	cursors := map[int64]int64{}
	for _, c := range reply.PartitionCursors {
		cursors[c.Partition] = c.Cursor.Offset
	}
	return cursors
}

func (l *lite) commit(offset int64) {
	l.t.Helper()
	l.ok(l.CommitCursor(l.ctx, &pb.CommitCursorRequest{Subscription: liteBilling, Cursor: &pb.Cursor{Offset: offset}}))
}
