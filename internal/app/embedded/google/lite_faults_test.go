package google_test

import (
	"io"
	"testing"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/pulsub/pulsub/internal/app/embedded/google/faults"
)

func (l *lite) switchOn(list string) {
	switches, err := faults.ParseSwitches(list)
	require.NoError(l.t, err)
	l.Faults().Set(switches)
}

func TestLiteLosesRepliesOnStreams(t *testing.T) {
	l := startLite(t, 1)
	p := l.publisher("x")
	l.Faults().FailNext(faults.LitePublishBatch, codes.Internal)
	p.send(0, liteMessages("a")...)
	requireCode(t, codes.Internal, errOf(p.Recv()))
	require.Zero(t, l.head())

	l.switchOn("lost-replies=1")
	p = l.publisher("x")
	p.send(0, liteMessages("ab")...)
	requireCode(t, codes.Unavailable, errOf(p.Recv()))
	l.switchOn("")
	require.EqualValues(t, 2, l.head(), "stored all the same")
	p = l.publisher("x")
	p.send(0, liteMessages("ab")...)
	require.Empty(t, p.offsets())
	require.EqualValues(t, 2, l.head())
}

func TestLiteRequestQuotas(t *testing.T) {
	l := startLite(t, 1)
	require.Equal(t, 2, l.Faults().Calls(faults.LiteAdminWrites))
	l.switchOn("lite-quotas")
	for range 600 {
		l.head()
	}
	requireCode(t, codes.ResourceExhausted, errOf(l.ComputeHeadCursor(l.ctx, &pb.ComputeHeadCursorRequest{Topic: liteOrders})))
	l.stats(0, 1)
	l.commit(0)
	l.cursors(liteBilling)
	l.publish("a")
	for class, want := range map[faults.QuotaClass]int{
		faults.LiteHeadCursor: 601, faults.LiteMessageStats: 1, faults.LiteAdminWrites: 3, faults.LiteAdminReads: 1,
	} {
		require.Equal(t, want, l.Faults().Calls(class), class)
	}

	l.switchOn("quota-errors=1")
	requireCode(t, codes.ResourceExhausted, errOf(l.GetTopic(l.ctx, &pb.GetTopicRequest{Name: liteOrders})))
	require.Len(t, l.publish("b"), 1)
	l.switchOn("project-quotas")
	require.NoError(t, l.update(liteTopic(16), "partition_config.count"))
	requireCode(t, codes.ResourceExhausted, l.update(liteTopic(17), "partition_config.count"))
}

func TestLiteRefusesASecondStream(t *testing.T) {
	l := startLite(t, 2)
	l.switchOn("lite-one-stream")
	first := l.subscribe(nil)
	requireCode(t, codes.FailedPrecondition, errOf(l.trySubscribe(0, nil)))
	l.ok(l.trySubscribe(1, nil))
	require.NoError(t, first.CloseSend())
	require.ErrorIs(t, errOf(first.Recv()), io.EOF)
	l.subscribe(nil)
}
