package google_test

import (
	"bytes"
	"cmp"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/longrunning/autogen/longrunningpb"
	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/pulsub/pulsub/internal/app/embedded/google"
	"github.com/pulsub/pulsub/internal/testkit/pgtest/migrated"
)

func TestLiteKeepsMessagesCursorsAndSequencesOverARestart(t *testing.T) {
	l := startLite(t, 1)
	p := l.publisher("x")
	p.send(0, liteMessages("abc")...)
	p.send(3, liteMessages("de")...)
	require.Equal(t, []int64{0, 1, 2}, p.offsets())
	require.Equal(t, []int64{3, 4}, p.offsets())
	require.Equal(t, "abcde", l.subscribe(nil).read(5))
	l.commit(2)

	l = l.restart()
	p = l.publisher("x")
	p.send(3, liteMessages("def")...)
	require.Equal(t, []int64{5}, p.offsets(), "d and e are duplicates")
	other := l.publisher("y")
	other.send(0, liteMessages("g")...)
	require.Equal(t, []int64{6}, other.offsets())
	require.Equal(t, "cdefg", l.subscribe(nil).read(5))
	require.EqualValues(t, 7, l.head())
	require.EqualValues(t, 5, l.stats(1, 6).MessageCount)
	require.Equal(t, map[int64]int64{0: 2}, l.cursors(liteBilling))
}

func TestLiteFlowControlAndLocations(t *testing.T) {
	l := startLite(t, 1)
	l.publish("abcdef")
	s := l.subscribe(atOffset(1))
	require.Equal(t, "bc", joined(s.allow(2, 3*256).take(2)), "held by the count")
	require.Equal(t, "d", joined(s.allow(10, 255).take(1)), "held by the bytes")
	require.NoError(t, s.Send(&pb.SubscribeRequest{Request: &pb.SubscribeRequest_Seek{Seek: atOffset(0)}}))
	reply, err := s.Recv()
	require.NoError(t, err)
	require.NotNil(t, reply.GetSeek(), "no message was sent without tokens")
	require.Equal(t, "a", s.read(1), "a seek takes the tokens away")

	atHead := l.subscribe(&pb.SeekRequest{Target: &pb.SeekRequest_NamedTarget_{NamedTarget: pb.SeekRequest_HEAD}})
	require.EqualValues(t, 6, atHead.start)
	atHead.allow(math.MaxInt64, math.MaxInt64).allow(math.MaxInt64, math.MaxInt64)
	l.publish("g")
	require.Equal(t, "g", joined(atHead.take(1)))

	requireCode(t, codes.InvalidArgument, errOf(l.trySubscribe(1, nil)))
	requireCode(t, codes.InvalidArgument, errOf(l.trySubscribe(0, atOffset(-1))))
	l.ok(l.DeleteSubscription(l.ctx, &pb.DeleteSubscriptionRequest{Name: liteBilling}))
	requireCode(t, codes.NotFound, errOf(atHead.Recv()))
}

func TestLiteBatchLimits(t *testing.T) {
	l := startLite(t, 1)
	const largest = 7<<19 - 5 // 3.5 MiB with the field's tag and length
	for name, refused := range map[string][]*pb.PubSubMessage{
		"empty":      nil,
		"too many":   liteMessages(strings.Repeat("x", 1001)),
		"too large":  {{Data: make([]byte, largest+1)}},
		"event time": {{EventTime: &timestamppb.Timestamp{Nanos: -1}}},
	} {
		p := l.publisher("")
		p.send(0, refused...)
		require.Equal(t, codes.InvalidArgument, status.Code(errOf(p.Recv())), name)
	}
	p := l.publisher("")
	for _, size := range []int{0, 900 << 10, largest, 900 << 10, largest} {
		p.send(0, &pb.PubSubMessage{Data: make([]byte, size)})
	}
	for offset := range int64(5) {
		require.Equal(t, []int64{offset}, p.offsets())
	}
	require.Len(t, l.restart().subscribe(nil).read(5), 2*(900<<10+largest), "every response fits gRPC's default 4 MiB")
}

// The log is held against a list of what was published, from memory and then from Postgres alone.
func TestLiteAgreesWithAModel(t *testing.T) {
	l := startLite(t, 1)
	const storage = 40_000
	switches := google.Switches{Seed: 1, LiteGaps: 0.4, LiteStorage: storage}
	l.Faults().Set(switches)
	random := rand.New(rand.NewPCG(6, 0))
	var model []*pb.SequencedMessage
	var held int64
	p := l.publisher("")
	for range 40 {
		batch := make([]*pb.PubSubMessage, 1+random.IntN(8))
		for i := range batch {
			batch[i] = &pb.PubSubMessage{Data: make([]byte, random.IntN(900)), EventTime: timestamppb.New(time.Unix(random.Int64N(1000), 0))}
		}
		p.send(0, batch...)
		for i, offset := range p.offsets() {
			size := int64(max(256, len(batch[i].Data)+12))
			model = append(model, &pb.SequencedMessage{Cursor: &pb.Cursor{Offset: offset}, Message: batch[i], SizeBytes: size})
			held += size
		}
	}
	head := model[len(model)-1].Cursor.Offset + 1
	require.Greater(t, head, int64(len(model)), "offsets have gaps")
	require.Greater(t, held, int64(storage))
	for ; held > storage; model = model[1:] {
		held -= model[0].SizeBytes
	}

	check := func(l *lite) {
		require.Equal(t, head, l.head())
		for i, got := range l.subscribe(nil).allow(1000, math.MaxInt64).take(len(model)) {
			model[i].PublishTime = cmp.Or(model[i].PublishTime, got.PublishTime)
			require.True(t, proto.Equal(model[i], got), "message %d", i)
		}
		for range 25 {
			from, to := random.Int64N(head+2), random.Int64N(head+2)
			require.Equal(t, statsOf(model, from, to).String(), l.stats(from, to).String(), "from %d to %d", from, to)
			event := timestamppb.New(time.Unix(900+random.Int64N(120), 0))
			l.requireTimeCursor(model, &pb.TimeTarget{Time: &pb.TimeTarget_EventTime{EventTime: event}})
			published := timestamppb.New(model[random.IntN(len(model))].PublishTime.AsTime().Add(time.Duration(random.IntN(2))))
			l.requireTimeCursor(model, &pb.TimeTarget{Time: &pb.TimeTarget_PublishTime{PublishTime: published}})
		}
	}
	check(l)
	check(l.restart()) // without the switches: what was dropped stays dropped
}

func statsOf(log []*pb.SequencedMessage, from, to int64) *pb.ComputeMessageStatsResponse {
	stats := &pb.ComputeMessageStatsResponse{}
	for _, m := range log {
		if m.Cursor.Offset < from || m.Cursor.Offset >= to {
			continue
		}
		if stats.MessageCount == 0 || m.Message.EventTime.Seconds < stats.MinimumEventTime.Seconds {
			stats.MinimumEventTime = m.Message.EventTime
		}
		stats.MessageCount++
		stats.MessageBytes += m.SizeBytes
		stats.MinimumPublishTime = cmp.Or(stats.MinimumPublishTime, m.PublishTime)
	}
	return stats
}

func (l *lite) requireTimeCursor(log []*pb.SequencedMessage, target *pb.TimeTarget) {
	l.t.Helper()
	var want *pb.Cursor
	for _, m := range slices.Backward(log) {
		has, sought := m.PublishTime, target.GetPublishTime()
		if sought == nil {
			has, sought = m.Message.EventTime, target.GetEventTime()
		}
		if !has.AsTime().Before(sought.AsTime()) {
			want = m.Cursor
		}
	}
	reply, err := l.ComputeTimeCursor(l.ctx, &pb.ComputeTimeCursorRequest{Topic: liteOrders, Target: target})
	require.NoError(l.t, err)
	require.Equal(l.t, want.String(), reply.Cursor.String(), "%v", target)
}

func TestLiteThrottlesAtTheCapacity(t *testing.T) {
	t.Parallel()
	l := liteOn(startWith(t, google.Config{DatabaseURL: migrated.URL(t)})).withOrders(liteTopic(1))
	// At 4 MiB/s with a second's burst, 5 MiB cannot pass in less. A slow machine only takes longer.
	const least = 250 * time.Millisecond
	began, p := time.Now(), l.publisher("")
	for range 5 {
		p.send(0, &pb.PubSubMessage{Data: make([]byte, 1<<20)})
		p.offsets()
	}
	require.GreaterOrEqual(t, time.Since(began), least)
	began = time.Now()
	l.subscribe(nil).read(5)
	require.GreaterOrEqual(t, time.Since(began), least)
}

func TestLiteSeekWaitsForEveryPartition(t *testing.T) {
	l := startLite(t, 2)
	l.publish("abc")
	seek := func(target pb.SeekSubscriptionRequest_NamedTarget) string {
		operation, err := l.SeekSubscription(l.ctx, &pb.SeekSubscriptionRequest{
			Name: liteBilling, Target: &pb.SeekSubscriptionRequest_NamedTarget_{NamedTarget: target},
		})
		require.NoError(t, err)
		return operation.Name
	}
	state := func(name string) *longrunningpb.Operation {
		operation, err := l.GetOperation(l.ctx, &longrunningpb.GetOperationRequest{Name: name})
		require.NoError(t, err)
		return operation
	}
	open := l.subscribe(nil)
	replaced, toHead := seek(pb.SeekSubscriptionRequest_TAIL), seek(pb.SeekSubscriptionRequest_HEAD)
	require.EqualValues(t, codes.Aborted, state(replaced).GetError().GetCode())
	requireCode(t, codes.Aborted, errOf(open.Recv()))
	l.commit(1) // the flush of a client that was reset

	l = l.restart()
	l.publish("d")
	requireCode(t, codes.Aborted, errOf(l.trySubscribe(0, atOffset(1))))
	require.Equal(t, "d", l.subscribe(nil).read(1))
	require.False(t, state(toHead).Done)
	l.ok(l.trySubscribe(1, nil))
	require.NotNil(t, state(toHead).GetResponse())
	require.Equal(t, map[int64]int64{0: 3, 1: 0}, l.cursors(liteBilling))
}

func TestLiteHandsOverPartitionsOnlyAfterTheAck(t *testing.T) {
	l := startLite(t, 2)
	type client = pb.PartitionAssignmentService_AssignPartitionsClient
	join := func(id string) client {
		c, err := l.AssignPartitions(l.ctx)
		require.NoError(t, err)
		require.NoError(t, c.Send(&pb.PartitionAssignmentRequest{Request: &pb.PartitionAssignmentRequest_Initial{
			Initial: &pb.InitialPartitionAssignmentRequest{Subscription: liteBilling, ClientId: bytes.Repeat([]byte(id), 16)},
		}}))
		return c
	}
	accept := func(c client, want ...int64) {
		t.Helper()
		assignment, err := c.Recv()
		require.NoError(t, err)
		require.Equal(t, want, assignment.Partitions)
		require.NoError(t, c.Send(&pb.PartitionAssignmentRequest{Request: &pb.PartitionAssignmentRequest_Ack{Ack: &pb.PartitionAssignmentAck{}}}))
	}
	first := join("a")
	accept(first, 0, 1)
	second := join("b")
	accept(second)
	accept(first, 0)
	accept(second, 1)
	require.NoError(t, l.update(liteTopic(3), "partition_config.count"))
	accept(first, 0, 2)
	require.NoError(t, second.CloseSend())
	require.ErrorIs(t, errOf(second.Recv()), io.EOF)
	accept(first, 0, 1, 2)
}

func TestLiteSurvivesACommitWhoseOutcomeIsUnknown(t *testing.T) {
	t.Parallel()
	link := newLink(t, migrated.URL(t))
	l := liteOn(startWith(t, google.Config{DatabaseURL: link.url})).withOrders(liteTopic(1))
	p, open := l.publisher("x"), l.subscribe(nil)
	link.cutAfterCommit.Store(true)
	p.send(0, liteMessages("a")...)
	requireCode(t, codes.Unavailable, errOf(p.Recv()))
	requireCode(t, codes.Unavailable, errOf(open.Recv()))
	getTopic := func() error { return errOf(l.GetTopic(l.ctx, &pb.GetTopicRequest{Name: liteOrders})) }
	requireCode(t, codes.Unavailable, getTopic())

	link.down.Store(false)
	l.base.eventually(func() bool { return getTopic() == nil })
	p = l.publisher("x")
	p.send(0, liteMessages("ab")...)
	require.Equal(t, []int64{1}, p.offsets())
	require.Equal(t, "ab", l.subscribe(nil).read(2))
}
