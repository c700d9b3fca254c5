package handlers_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pulsub/pulsub/internal/app/embedded/google"
	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

const repairRoute = "/createMissedPartitions"

// denyExistence has Google answer NOT_FOUND to some calls, until the result is called.
func denyExistence(srv *pulsubtest.Server, methods ...string) (admit func()) {
	var removes []func()
	for _, method := range methods {
		removes = append(removes, srv.PubSub.Faults().Intercept(method, func(context.Context, any) error { return status.Error(codes.NotFound, "wrongly") }))
	}
	return func() {
		for _, remove := range removes {
			remove()
		}
	}
}

func requireBacklog(t *testing.T, srv *pulsubtest.Server, topic string, backlog, expired int64) {
	t.Helper()
	s := srv.Stats(topic).Subscriptions["s"]
	require.Equal(t, []int64{backlog, expired}, []int64{s.MsgBacklog, s.TotalMsgExpired})
}

func TestARepairWaitsUntilTheSubscriptionsOfADeletedTopicAreDrained(t *testing.T) {
	t.Parallel()
	r := startDirect(t, promptMetrics)
	r.Expect(204, "PUT", r.topic+"/subscription/s", nil)
	sent := pulsubtest.Numbered("m", 900)
	r.Publish(r.topic, sent...)
	r.google.deleteTopic(r.Resources("orders")[0].Topic)
	r.Restart()
	awaitHealth(t, r.Server, 503)

	reason := r.Expect(412, "POST", r.topic+repairRoute, nil).Reason()
	require.Contains(t, reason, "1800 unacknowledged messages")
	require.Contains(t, reason, "900 on s")
	require.Contains(t, reason, r.topic+repairRoute+"?force=true")
	r.Expect(400, "POST", r.topic+repairRoute+"?force=maybe", nil)
	require.Empty(t, r.PubSub.TopicNames())

	require.Equal(t, sent, pulsubtest.Payloads(r.Consume(r.topic+"/subscription/s", 900)))
	require.Contains(t, r.Expect(412, "POST", r.topic+repairRoute, nil).Reason(), "900 unacknowledged messages")
	require.Equal(t, sent, r.google.take(r.path, 900))
	r.settlesAt(0)
	r.Expect(204, "POST", r.topic+repairRoute, nil)
	r.Expect(200, "GET", healthRoute, nil)
	r.Publish(r.topic, "new")
	requireBacklog(t, r.Server, r.topic, 1, 0)
	require.Equal(t, []string{"new"}, r.google.take(r.path, 1))
}

func TestParkedMessagesOutliveTheirTopic(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"pubsub", "lite"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			srv := pulsubtest.Start(t, func(o *server.Options) { o.Site.Kind = kind })
			topic := srv.CreateTopic("orders", 0, "s")
			subscription := topic + "/subscription/s"
			srv.Expect(204, "POST", topic+"/messageTTL?messageTTL=3600", nil)
			ids := srv.Publish(topic, "first", "done", "second")
			receipt := receiveAsOne(t, srv, subscription, 3, "deadline=300").Receipt
			srv.Settle("commit", subscription, receipt, ids[1])
			srv.Settle("rollback", subscription, receipt)
			pulsubtest.Eventually(t, "two are parked", func() bool { return srv.Rows("parked_messages") == 2 })
			srv.Restart()
			srv.Publish(topic, "lost", "lost")
			if whole := srv.Resources("orders")[0].Topic; kind == "lite" {
				require.NoError(t, (&sharedLite{Server: srv, t: t}).admin().DeleteTopic(t.Context(), whole))
			} else {
				newGoogleClient(t, srv).deleteTopic(whole)
				require.Contains(t, srv.Expect(412, "POST", topic+repairRoute, nil).Reason(), "(2 on s)")
			}
			srv.Expect(204, "POST", topic+repairRoute+"?force=true", nil)
			requireBacklog(t, srv, topic, 2, 2)

			srv.Publish(topic, "new")
			srv.Restart()
			require.NoError(t, srv.Owner.ApplyRetention(t.Context(), time.Now().Add(4*24*time.Hour)))
			srv.Expect(204, "POST", subscription+"/resetcursor", "earliest")
			requireBacklog(t, srv, topic, 3, 2)
			require.EqualValues(t, len("firstsecondnew"), srv.Stats(topic).Subscriptions["s"].BacklogSize)
			batch := receiveAsOne(t, srv, subscription, 3, "")
			require.Equal(t, []string{"first", "second", "new"}, pulsubtest.Payloads(batch.Messages))
			srv.Settle("commit", subscription, batch.Receipt, ids[2], ids[0], batch.Messages[2].MessageID)
			requireBacklog(t, srv, topic, 0, 2)
			require.Zero(t, srv.Rows("parked_messages"))
		})
	}
}

func TestARepairGivesNothingUpForAWrongNotFound(t *testing.T) {
	t.Parallel()
	for kind, lookups := range map[string][]string{"pubsub": {"GetTopic", "GetSubscription"}, "lite": {"lite.GetTopic", "lite.GetSubscription"}} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			srv := pulsubtest.Start(t, func(o *server.Options) { o.Site.Kind = kind })
			topic := srv.CreateTopic("orders", 0, "s")
			ids := srv.Publish(topic, "retained", "owed")
			srv.Consume(topic+"/subscription/s", 1)
			admit := denyExistence(srv, lookups...)
			require.GreaterOrEqual(t, srv.Do("POST", topic+repairRoute+"?force=true", nil).Status, 500)
			require.NotEmpty(t, srv.Stats(topic).MissingResources)
			admit()
			srv.Restart()
			awaitHealth(t, srv, 200)
			requireBacklog(t, srv, topic, 1, 0)
			require.Equal(t, "retained", srv.Fetch(topic, ids[0]))
			require.Equal(t, "owed", srv.Consume(topic+"/subscription/s", 1)[0].Payload)
		})
	}
}

func TestSilenceAloneExpiresNoBacklog(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t, func(o *server.Options) { o.ReconcileEvery = time.Hour })
	topic := srv.CreateTopic("orders", 0, "s")
	srv.Publish(topic, "owed")
	newGoogleClient(t, srv).deleteSubscription(srv.Resources("orders")[0].Subscriptions["s"])
	// So it is while a seek has yet to act.
	srv.PubSub.Faults().Intercept("Seek", func(_ context.Context, request any) error {
		seek, _ := request.(*pubsubpb.SeekRequest)
		seek.GetTime().Seconds = time.Now().Add(time.Second).Unix()
		return nil
	})
	admit := denyExistence(srv, "GetTopic", "CreateTopic")
	require.GreaterOrEqual(t, srv.Do("POST", topic+repairRoute, nil).Status, 400)
	admit()

	require.Contains(t, srv.Expect(412, "POST", topic+repairRoute, nil).Reason(), "delivered none of its messages")
	requireBacklog(t, srv, topic, 1, 0)
	srv.Expect(204, "POST", topic+repairRoute+"?force=true", nil)
	requireBacklog(t, srv, topic, 0, 1)
}

func TestATopicThatWasNeverGoneClearsItself(t *testing.T) {
	t.Parallel()
	for _, restarts := range []bool{false, true} {
		srv, topic, subscription, _ := startWithBacklog(t, "before")
		admit := denyExistence(srv, "Publish", "GetTopic", "GetSubscription")
		srv.Do("POST", topic+"/messages", `{"messages":[{"payload":"refused"}]}`)
		srv.Expect(503, "GET", healthRoute, nil)
		require.Contains(t, srv.Expect(200, "GET", "/metrics", nil).Body, "missing_resources{")
		if restarts {
			srv.Restart()
		}
		admit()
		srv.Publish(topic, "after")
		awaitHealth(t, srv, 200)
		require.Empty(t, srv.Stats(topic).MissingResources)
		pulsubtest.Eventually(t, "the metric goes", func() bool {
			return !strings.Contains(srv.Expect(200, "GET", "/metrics", nil).Body, "missing_resources{")
		})
		require.Equal(t, []string{"before", "after"}, pulsubtest.Payloads(srv.Consume(subscription, 2)))
		require.EqualValues(t, 7, daysKept(t, srv))
	}
}

func TestASubscriptionThatIsMadeAgainByHandIsTakenBackOnlyWithPulsubsSettings(t *testing.T) {
	t.Parallel()
	r := startDirect(t, promptMetrics)
	r.Expect(204, "PUT", r.topic+"/subscription/s", nil)
	r.Publish(r.topic, "a", "b")
	behind, admin := r.Resources("orders")[0], r.google.SubscriptionAdminClient
	plain := behind.Subscriptions["s"]
	r.google.deleteSubscription(r.path)
	r.google.deleteSubscription(plain)
	awaitHealth(t, r.Server, 503)
	for _, settings := range []*pubsubpb.Subscription{
		{Name: plain, Topic: behind.Topic},
		{Name: r.path, Topic: behind.Topic, EnableMessageOrdering: true, ExpirationPolicy: &pubsubpb.ExpirationPolicy{}},
	} {
		_, err := admin.CreateSubscription(t.Context(), settings)
		require.NoError(t, err)
	}
	pulsubtest.Eventually(t, "one is back", func() bool { return len(r.Stats(r.topic).MissingResources) == 1 })
	require.Equal(t, []string{plain}, r.Stats(r.topic).MissingResources)
	require.Equal(t, []string{"a", "b"}, r.google.take(r.path, 2))

	r.Expect(204, "POST", r.topic+repairRoute, nil)
	restored, err := admin.GetSubscription(t.Context(), &pubsubpb.GetSubscriptionRequest{Subscription: plain})
	require.NoError(t, err)
	require.True(t, restored.GetEnableMessageOrdering())
	require.Equal(t, []string{"a", "b"}, pulsubtest.Payloads(r.Consume(r.topic+"/subscription/s", 2)))
}

func TestATopicThatIsMadeAgainByHandIsNotWholeAndLosesNothing(t *testing.T) {
	t.Parallel()
	r := startDirect(t, promptMetrics)
	subscription, name := r.topic+"/subscription/s", r.Resources("orders")[0].Topic
	r.Expect(204, "PUT", subscription, nil)
	r.Publish(r.topic, "old")
	r.google.deleteTopic(name)
	awaitHealth(t, r.Server, 503)
	_, err := r.google.TopicAdminClient.CreateTopic(t.Context(), &pubsubpb.Topic{Name: name})
	require.NoError(t, err)
	r.Publish(r.topic, "new")

	require.Contains(t, r.Expect(412, "POST", r.topic+repairRoute, nil).Reason(), "2 unacknowledged messages")
	r.Expect(503, "GET", healthRoute, nil)
	require.Equal(t, "old", r.Consume(subscription, 1)[0].Payload)
	require.Equal(t, []string{"old"}, r.google.take(r.path, 1))
	r.settlesAt(0)
	r.Expect(204, "POST", r.topic+repairRoute, nil)
	requireBacklog(t, r.Server, r.topic, 1, 0)
	require.Equal(t, "new", r.Consume(subscription, 1)[0].Payload)
	require.Equal(t, []string{"new"}, r.google.take(r.path, 1))
	require.Len(t, r.PubSub.SubscriptionNames(), 2, "no probe is left")
}

func TestARepairDoesNotBelieveACreateThatOnlyFoundTheNameTaken(t *testing.T) {
	t.Parallel()
	srv, topic, _, _ := startWithBacklog(t)
	newGoogleClient(t, srv).deleteSubscription(srv.Resources("orders")[0].Subscriptions["s"])
	srv.PubSub.Faults().FailNext("CreateSubscription", codes.AlreadyExists)
	require.Contains(t, srv.Expect(503, "POST", topic+repairRoute, nil).Reason(), "retry")
	srv.Expect(204, "POST", topic+repairRoute, nil)
}

func TestALiteTopicThatOthersHaveRefilledIsNotTakenForTheOldOne(t *testing.T) {
	l := startSharedLite(t, google.Switches{})
	topic := l.CreateTopic("t", 0, "s")
	l.Publish(topic, "old")
	admin, whole := l.admin(), l.Resources("t")[0].Topic
	config, err := admin.Topic(t.Context(), whole)
	require.NoError(t, err)
	require.NoError(t, admin.DeleteTopic(t.Context(), whole))
	awaitHealth(t, l.Server, 503)
	_, err = admin.CreateTopic(t.Context(), *config)
	require.NoError(t, err)
	l.outsiderOn("t").publish("a", "b")

	l.Expect(503, "GET", healthRoute, nil)
	l.Expect(204, "POST", topic+repairRoute, nil)
	requireBacklog(t, l.Server, topic, 2, 1)
	require.Equal(t, []string{"a", "b"}, pulsubtest.Payloads(l.Consume(topic+"/subscription/s", 2)))
}
