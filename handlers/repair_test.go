package handlers_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

const healthRoute = "/admin/v2/brokers/health"

func (g googleClient) deleteTopic(topic string) {
	g.t.Helper()
	require.NoError(g.t, g.TopicAdminClient.DeleteTopic(g.t.Context(), &pubsubpb.DeleteTopicRequest{Topic: topic}))
}

func (g googleClient) deleteSubscription(subscription string) {
	g.t.Helper()
	require.NoError(g.t, g.SubscriptionAdminClient.DeleteSubscription(g.t.Context(), &pubsubpb.DeleteSubscriptionRequest{Subscription: subscription}))
}

func awaitHealth(t *testing.T, srv *pulsubtest.Server, status int) {
	t.Helper()
	pulsubtest.Eventually(t, "health answers "+http.StatusText(status), func() bool { return srv.Do("GET", healthRoute, nil).Status == status })
}

func TestLostSubscriptionsComeBackAtTheirCursorsAlsoAfterAnInterruptedRepair(t *testing.T) {
	t.Parallel()
	r := startDirect(t, promptMetrics)
	r.Expect(204, "PUT", r.topic+"/subscription/s", nil)
	r.Publish(r.topic, "read")
	r.Consume(r.topic+"/subscription/s", 1)
	r.google.take(r.path, 1)
	r.settlesAt(0)
	r.Restart() // No stream is open, so only an audit can notice.
	r.Publish(r.topic, "a", "b")
	lost := []string{r.path, r.Resources("orders")[0].Subscriptions["s"]}
	for _, subscription := range lost {
		r.google.deleteSubscription(subscription)
	}

	other := r.Replica()
	pulsubtest.Eventually(t, "health fails", func() bool { return other.Do("GET", healthRoute, nil).Status == 503 })
	reason := other.Do("GET", healthRoute, nil).Reason()
	require.Contains(t, reason, "persistent://public/default/orders")
	require.Contains(t, reason, "createMissedPartitions")
	require.Equal(t, lost, r.Stats(r.topic).MissingResources)

	allowSeeks := r.PubSub.Faults().Intercept("Seek", refuseStream)
	require.GreaterOrEqual(t, other.Do("POST", r.topic+"/createMissedPartitions", nil).Status, 500)
	r.Restart()
	var queries atomic.Int64
	r.PubSub.Faults().Intercept("ListTimeSeries", func(context.Context, any) error { queries.Add(1); return nil })
	pulsubtest.Eventually(t, "the half-restored subscription has been sampled", func() bool {
		backlog, _ := r.backlog()
		require.EqualValues(t, 2, backlog)
		return queries.Load() > 6
	})
	r.Expect(503, "GET", healthRoute, nil)

	allowSeeks()
	awaitHealth(t, other, 200)
	require.Empty(t, r.Stats(r.topic).MissingResources)
	require.Equal(t, []string{"a", "b"}, pulsubtest.Payloads(r.Consume(r.topic+"/subscription/s", 2)))
	require.Equal(t, []string{"a", "b"}, r.google.take(r.path, 2))
	r.Expect(404, "POST", r.topic+"/createMissedPartitions", nil)
}

func TestALostTopicComesBackWithItsSubscriptionsAndItsMessagesExpire(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	google := newGoogleClient(t, srv)
	topic := srv.CreateTopic("orders", 2, "s")
	srv.CreateDirect(topic, "d")
	damaged, behind := topic+"-partition-1", srv.Resources("orders")[1]
	srv.Publish(topic, "a", "b", "c", "d")
	google.deleteTopic(behind.Topic)
	srv.Do("POST", damaged+"/messages", `{"messages":[{"payload":"refused"}]}`)
	require.Equal(t, []string{behind.Topic}, srv.Stats(topic).MissingResources)
	require.Empty(t, srv.Stats(topic+"-partition-0").MissingResources)

	// What is published between two attempts must outlast the second.
	srv.PubSub.Faults().FailNext("CreateSubscription", codes.PermissionDenied)
	require.GreaterOrEqual(t, srv.Do("POST", topic+"/createMissedPartitions?force=true", nil).Status, 500)
	srv.Publish(damaged, "new")
	srv.Expect(204, "POST", topic+"/createMissedPartitions", nil)

	figures := srv.Stats(topic)
	require.Empty(t, figures.MissingResources)
	s := figures.Subscriptions["s"]
	require.Equal(t, []int64{3, 2, 3}, []int64{s.MsgBacklog, s.TotalMsgExpired, figures.Subscriptions["d"].MsgBacklog})
	require.Equal(t, []string{"new"}, pulsubtest.Payloads(srv.Consume(damaged+"/subscription/s", 1)))
	require.Equal(t, []string{"new"}, google.take(behind.Subscriptions["d"], 1))
}

func TestAStreamNoticesALostSubscriptionAndGoesOnAfterTheRepair(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	google := newGoogleClient(t, srv)
	topic := srv.CreateTopic("orders", 0, "s")
	srv.Expect(204, "PUT", topic+"/properties", ingestOn)
	srv.Receive(topic+"/subscription/s", "wait=0")
	for _, subscription := range srv.PubSub.SubscriptionNames() {
		google.deleteSubscription(subscription)
	}
	google.publish(srv.IngestTopic("orders"), &pubsub.Message{Data: []byte("meanwhile")})
	pulsubtest.Eventually(t, "stats show both", func() bool {
		srv.Do("POST", topic+"/subscription/s/receive?wait=0", nil)
		return len(srv.Stats(topic).MissingResources) == 2
	})
	srv.Expect(204, "POST", topic+"/createMissedPartitions", nil)
	require.Equal(t, []string{"meanwhile"}, pulsubtest.Payloads(srv.Consume(topic+"/subscription/s", 1)))
}

func TestCreateMissedPartitionsBringsBackADeletedOne(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	const topic = "/admin/persistent/acme/standalone/shop/orders"
	srv.Expect(204, "PUT", topic+"/partitions", 3)
	srv.Expect(204, "PUT", topic+"/subscription/s", nil)
	srv.Expect(204, "DELETE", topic+"-partition-0", nil)
	srv.Expect(204, "POST", topic+"/createMissedPartitions", nil)
	require.Contains(t, srv.Stats(topic+"-partition-0").Subscriptions, "s")
	require.Equal(t, "Topic persistent://acme/standalone/shop/orders-partition-0 does not exist",
		srv.Expect(404, "POST", topic+"-partition-0/createMissedPartitions", nil).Reason())
}

func TestAnAuditMistakesNoCreateOrDeleteForALoss(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	topic := srv.CreateTopic("orders", 1, "going")
	var lists atomic.Int64
	listing, changed := make(chan struct{}), make(chan struct{})
	srv.PubSub.Faults().Intercept("ListSubscriptions", func(ctx context.Context, _ any) error {
		if lists.Add(1) == 1 {
			close(listing)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
		return nil
	})
	probe := srv.Go("GET", healthRoute, nil)
	<-listing
	srv.Expect(204, "DELETE", topic+"/subscription/going", nil)
	srv.Expect(204, "POST", topic+"/partitions", 2)
	close(changed)
	require.Equal(t, 200, probe().Status)

	srv.Expect(200, "GET", healthRoute, nil)
	require.Empty(t, srv.Stats(topic).MissingResources)
}

func TestALostIngestTopicComesBackUnderItsName(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	google := newGoogleClient(t, srv)
	topic := srv.CreateTopic("orders", 2, "s")
	srv.Expect(204, "PUT", topic+"/properties", ingestOn)
	ingest := srv.IngestTopic("orders")
	google.deleteTopic(ingest)
	pulsubtest.Eventually(t, "health fails", func() bool { return srv.Do("GET", healthRoute, nil).Status == 503 })
	require.Contains(t, srv.Stats(topic).MissingResources, ingest)

	srv.Expect(204, "POST", topic+"/createMissedPartitions", nil)
	google.publish(ingest, &pubsub.Message{Data: []byte("again")})
	require.Equal(t, []string{"again"}, pulsubtest.Payloads(srv.Consume(topic+"/subscription/s", 1)))
	srv.Expect(200, "GET", healthRoute, nil)
}
