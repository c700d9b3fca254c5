package pubsub

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/pulsub/pulsub/internal/app/embedded/google"
	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/testkit/backendtest"
	"github.com/pulsub/pulsub/internal/testkit/pgtest/migrated"
	"github.com/pulsub/pulsub/translate"
)

// rig is a Backend on an embedded service of its own, with one topic and one subscription.
type rig struct {
	*Backend
	t                   *testing.T
	databaseURL         string
	service             *google.Server
	topic, subscription string
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, databaseURL: migrated.URL(t), topic: backendtest.NewTopicID(), subscription: backendtest.NewSubscriptionID()}
	r.service = startEmbedded(t, r.databaseURL, "")
	r.Backend = newBackend(t, Config{Endpoint: r.service.Addr()})
	require.NoError(t, r.CreateTopic(t.Context(), r.topic, time.Hour))
	require.NoError(t, r.CreateSubscription(t.Context(), r.topic, r.subscription))
	return r
}

func (r *rig) publish(first, end int64) error {
	return r.Publish(r.t.Context(), r.topic, backendtest.Entries(first, end))
}

// requireBacklog reads as many deliveries as are wanted, and compares their entry numbers.
func (r *rig) requireBacklog(want ...int64) {
	ctx, cancel := context.WithTimeout(r.t.Context(), 30*time.Second)
	defer cancel()
	stream, err := r.Open(ctx, r.topic, r.subscription, testWindow)
	require.NoError(r.t, err)
	var got []int64
	for len(got) < len(want) {
		deliveries, err := stream.Receive()
		require.NoError(r.t, err)
		for _, delivery := range deliveries {
			got = append(got, delivery.Position.Entry)
		}
	}
	require.Equal(r.t, want, got)
}

// answer makes every call of the method end in err, or go through if that is nil, and counts them.
func (r *rig) answer(method string, err error) *atomic.Int32 {
	var calls atomic.Int32
	r.service.Faults().Intercept(method, func(context.Context, any) error {
		calls.Add(1)
		return err
	})
	return &calls
}

func TestResourcesAreMadeAsDocumented(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.SetRetention(t.Context(), r.topic, 2*time.Hour))
	labels := translate.Labels(backendtest.Installation)

	require.NoError(t, r.topics.Use(func(client topicClient) error {
		topic, err := client.GetTopic(t.Context(), &pubsubpb.GetTopicRequest{Topic: r.TopicPath(r.topic)})
		assert.Equal(t, labels, topic.GetLabels())
		assert.Equal(t, 2*time.Hour, topic.GetMessageRetentionDuration().AsDuration())
		return err
	}))
	require.NoError(t, r.subscriptions.Use(func(client subscriptionClient) error {
		made, err := client.GetSubscription(t.Context(), &pubsubpb.GetSubscriptionRequest{Subscription: r.SubscriptionPath(r.subscription)})
		assert.Equal(t, labels, made.GetLabels())
		assert.True(t, made.GetEnableMessageOrdering())
		assert.True(t, proto.Equal(durationpb.New(31*24*time.Hour), made.GetMessageRetentionDuration()))
		assert.True(t, proto.Equal(&pubsubpb.ExpirationPolicy{}, made.GetExpirationPolicy()), "never expires")
		return err
	}))
}

func TestOtherPeoplesResourcesAreLeftAlone(t *testing.T) {
	r := newRig(t)
	calls, ctx := r.answer("", nil), t.Context()
	_, openErr := r.Open(ctx, r.topic, "theirs", testWindow)
	for _, err := range []error{
		openErr, r.CreateTopic(ctx, "theirs", time.Hour), r.SetRetention(ctx, "theirs", time.Hour), r.DeleteTopic(ctx, "theirs"),
		r.CreateSubscription(ctx, "theirs", r.subscription), r.CreateSubscription(ctx, r.topic, "theirs"),
		r.DeleteSubscription(ctx, "theirs"), r.Seek(ctx, "theirs", time.Now()), r.Publish(ctx, "theirs", backendtest.Entries(0, 1)),
		r.Ack(ctx, "theirs", []string{"1"}), r.Extend(ctx, "theirs", []string{"1"}, 0),
	} {
		assert.ErrorIs(t, err, backend.ErrRefused)
	}
	assert.Zero(t, calls.Load())
}

func TestOutageIsReportedAndRecoveredFrom(t *testing.T) {
	r := newRig(t)
	stream, err := r.Open(t.Context(), r.topic, r.subscription, testWindow)
	require.NoError(t, err)
	require.NoError(t, r.service.Stop(t.Context()))

	calls := []func() error{
		func() error { _, err := stream.Receive(); return err },
		func() error { _, err := r.Open(t.Context(), r.topic, r.subscription, testWindow); return err },
		func() error { return r.publish(0, 1) },
		func() error { return r.Ping(t.Context()) },
		func() error { return r.DeleteTopic(t.Context(), r.topic) },
	}
	failures := make(chan error)
	for _, call := range calls {
		go func() { failures <- call() }()
	}
	for range calls {
		assert.ErrorIs(t, <-failures, backend.ErrUnavailable)
	}

	// The retries of one call outlast gRPC's longest pause, so the very first call works.
	startEmbedded(t, r.databaseURL, r.service.Addr())
	require.NoError(t, r.publish(1, 3))
	r.requireBacklog(1, 2)
}

func TestLostRepliesAreRetried(t *testing.T) {
	r := newRig(t)
	topic, subscription := backendtest.NewTopicID(), backendtest.NewSubscriptionID()
	for _, method := range []string{"CreateTopic", "CreateSubscription", "DeleteSubscription", "DeleteTopic", "Publish"} {
		r.service.Faults().LoseNextReply(method)
	}
	require.NoError(t, r.CreateTopic(t.Context(), topic, time.Hour))
	require.NoError(t, r.CreateSubscription(t.Context(), topic, subscription))
	require.NoError(t, r.DeleteSubscription(t.Context(), subscription))
	require.NoError(t, r.DeleteTopic(t.Context(), topic))
	assert.Equal(t, []string{r.TopicPath(r.topic)}, r.service.TopicNames())

	require.NoError(t, r.publish(0, 2))
	r.requireBacklog(0, 1, 0, 1)
}

func TestQuotaErrorsAreRetriedForABoundedTime(t *testing.T) {
	r := newRig(t)
	for range 3 {
		r.service.Faults().FailNext("CreateTopic", codes.ResourceExhausted)
	}
	require.NoError(t, r.CreateTopic(t.Context(), backendtest.NewTopicID(), time.Hour))

	r.admin.Timeout = 2 * time.Second
	r.answer("CreateTopic", status.Error(codes.ResourceExhausted, "10,000 topics"))
	err := r.CreateTopic(t.Context(), backendtest.NewTopicID(), time.Hour)
	require.ErrorIs(t, err, backend.ErrUnavailable)
	require.ErrorContains(t, err, "10,000 topics")
}

func TestRefusalIsNotRetriedAndKeepsGooglesMessage(t *testing.T) {
	r := newRig(t)
	calls := r.answer("Seek", status.Error(codes.PermissionDenied, "User not authorized"))

	err := r.Seek(t.Context(), r.subscription, time.Now())
	require.ErrorIs(t, err, backend.ErrRefused)
	require.ErrorContains(t, err, r.subscription)
	require.ErrorContains(t, err, "PermissionDenied: User not authorized")
	assert.EqualValues(t, 1, calls.Load())
}

func TestEmulatorFallbacksAreNeverTakenOnGoogle(t *testing.T) {
	r := newRig(t)
	r.isGoogle = true
	r.answer("Seek", status.Error(codes.Unimplemented, "no"))
	creates := r.answer("CreateSubscription", status.Error(codes.InvalidArgument, "retention"))

	require.ErrorIs(t, r.Seek(t.Context(), r.subscription, time.Now()), backend.ErrRefused)
	require.ErrorIs(t, r.CreateSubscription(t.Context(), r.topic, backendtest.NewSubscriptionID()), backend.ErrRefused)
	assert.EqualValues(t, 1, creates.Load())
	assert.Len(t, r.service.SubscriptionNames(), 1)
}

func TestPublishWorksInOrderAfterOneFails(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.publish(0, 2))
	// The refused request is the first of two, and the second must not overtake it.
	r.service.Faults().FailNext("Publish", codes.PermissionDenied)
	require.ErrorIs(t, r.publish(2, 1500), backend.ErrRefused)
	require.NoError(t, r.publish(2000, 2002))
	r.requireBacklog(0, 1, 2000, 2001)
}

func TestStalledPublishTimesOut(t *testing.T) {
	r := newRig(t)
	release := r.service.Faults().Intercept("Publish", func(ctx context.Context, _ any) error {
		<-ctx.Done()
		return status.FromContextError(ctx.Err()).Err()
	})
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	err := r.Publish(ctx, r.topic, backendtest.Entries(0, 1))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NotErrorIs(t, err, backend.ErrUnavailable)

	r.data.Timeout = 200 * time.Millisecond
	require.ErrorIs(t, r.publish(0, 1), backend.ErrUnavailable)

	release()
	r.data.Timeout = dataTimeout
	require.NoError(t, r.publish(1, 2))
}

func TestAdminCallThatWouldWaitTooLongForItsTurnFails(t *testing.T) {
	r := newRig(t)
	paced := newBackend(t, Config{Endpoint: r.service.Addr(), AdminCallsPerMinute: 1})
	require.NoError(t, paced.Ping(t.Context()))

	err := paced.DeleteTopic(t.Context(), r.topic)
	require.ErrorIs(t, err, backend.ErrUnavailable)
	require.ErrorContains(t, err, "at 1 a minute")
	require.NoError(t, paced.Publish(t.Context(), r.topic, backendtest.Entries(0, 1)), "publishing is not paced")
}
