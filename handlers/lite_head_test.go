package handlers_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pulsub/pulsub/internal/app/embedded/google"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestALaggingHeadOfLiteExpiresNothing(t *testing.T) {
	l := startSharedLite(t, google.Switches{LiteHeadLag: 2})
	topic := l.CreateTopic("t", 0, "s")
	ids := l.Publish(topic, "a", "b", "c")
	l.Restart()
	restore := l.PubSub.Faults().Intercept("lite.ComputeHeadCursor", func(context.Context, any) error {
		return status.Error(codes.PermissionDenied, "not now")
	})
	l.Do("PUT", topic+"/subscription/unconfirmed", nil) // A new subscription asks for the head.
	restore()
	l.outsiderOn("t").publish("d")
	l.Expect(204, "PUT", topic+"/subscription/late", nil)

	s := l.Stats(topic).Subscriptions["s"]
	require.Equal(t, []int64{4, 0}, []int64{s.MsgBacklog, s.TotalMsgExpired})
	received := l.Consume(topic+"/subscription/s", 4)
	require.Equal(t, []string{"a", "b", "c", "d"}, pulsubtest.Payloads(received))
	require.Equal(t, ids[0], received[0].MessageID)
}
