package handlers_test

import (
	"fmt"
	"path"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// A create that was stalled, or sent by a replica whose change was taken over, can reach Google after the delete.

func ageTopics(srv *pulsubtest.Server) {
	srv.SQL(`UPDATE pulsub.topics SET created_at = now() - interval '21 minutes', changed_at = now() - interval '21 minutes'`)
	srv.Restart()
}

func TestATopicThatIsCreatedAfterItsDeleteIsRemoved(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t, pulsubtest.ReconcileOften)
	publisher, _ := behindPulsub(t, srv)
	topic := srv.CreateTopic("orders", 1)
	late := srv.Resources("orders")[0].Topic
	srv.Expect(204, "DELETE", topic+"/partitions", nil)
	require.Empty(t, srv.PubSub.TopicNames())
	srv.CreateTopic("orders", 1)

	_, err := publisher.CreateTopic(t.Context(), &pubsubpb.Topic{Name: late})
	require.NoError(t, err)
	srv.RunSecondPasses()
	require.Equal(t, []string{srv.Resources("orders")[0].Topic}, srv.PubSub.TopicNames())
}

func TestASubscriptionOfAnOldTopicThatIsCreatedAfterItsDeleteIsRemoved(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t, pulsubtest.ReconcileOften)
	topic := srv.CreateTopic("orders", 0)
	ageTopics(srv)
	_, subscriber := behindPulsub(t, srv)
	srv.Expect(204, "PUT", topic+"/subscription/s", nil)
	late := srv.Resources("orders")[0]
	srv.Expect(204, "DELETE", topic+"/subscription/s", nil)

	_, err := subscriber.CreateSubscription(t.Context(), &pubsubpb.Subscription{Name: late.Subscriptions["s"], Topic: late.Topic})
	require.NoError(t, err)
	srv.RunSecondPasses()
	require.Empty(t, srv.PubSub.SubscriptionNames())
}

func TestAMovesSourceThatIsCreatedAfterItsDeleteIsRemoved(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t, pulsubtest.ReconcileOften)
	srv.UseLite()
	srv.CreateTopic("orders", 1)
	late := path.Base(srv.PubSub.LiteTopicNames()[0])
	id := srv.AwaitMove(srv.BeginMove("orders").ID).ID
	srv.Expect(204, "DELETE", fmt.Sprint(pulsubtest.Moves, "/", id, "/source"), nil)
	require.Empty(t, srv.PubSub.LiteTopicNames())

	srv.MakeLiteTopic(late, 1)
	srv.RunSecondPasses()
	require.Empty(t, srv.PubSub.LiteTopicNames())
}

func TestATopicThatHasNotChangedLatelyIsRemovedOnce(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t, pulsubtest.ReconcileOften)
	topic := srv.CreateTopic("orders", 2, "s")
	ageTopics(srv)
	srv.Expect(204, "DELETE", topic+"/partitions", nil)
	require.Empty(t, srv.PubSub.TopicNames())
	require.Zero(t, srv.Rows("tombstones"))
}

func TestALongQueueOfSecondPassesDoesNotHoldUpTheReconciler(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t, pulsubtest.ReconcileOften)
	srv.Expect(204, "DELETE", srv.CreateTopic("gone", 0), nil)
	srv.SQL(`INSERT INTO pulsub.tombstones (resources, passes, due_at) SELECT resources, 1, now() FROM pulsub.tombstones, generate_series(1, 20000)`)
	pulsubtest.Eventually(t, "the queue has been begun", func() bool { return srv.Rows("tombstones") < 20000 })

	refuseAfter(srv, "CreateTopic", 0)
	srv.Expect(503, "PUT", pulsubtest.Namespace+"/orders", nil)
	pulsubtest.Eventually(t, "the failed create is given up", func() bool { return srv.Rows("intents") == 0 })
	require.Greater(t, srv.Rows("tombstones"), 10)
}

func TestAFailedRepairsCreateThatLandsAfterTheDeleteIsRemoved(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t, pulsubtest.ReconcileOften)
	publisher, _ := behindPulsub(t, srv)
	topic := srv.CreateTopic("orders", 1)
	late := srv.Resources("orders")[0].Topic
	_, err := publisher.DeleteTopic(t.Context(), &pubsubpb.DeleteTopicRequest{Topic: late})
	require.NoError(t, err)
	heal := refuseAfter(srv, "CreateTopic", 0)
	srv.Expect(503, "POST", topic+"/createMissedPartitions", nil)
	ageTopics(srv)
	srv.Expect(503, "POST", topic+"/createMissedPartitions", nil)
	srv.Expect(204, "DELETE", topic+"/partitions", nil)

	heal()
	_, err = publisher.CreateTopic(t.Context(), &pubsubpb.Topic{Name: late})
	require.NoError(t, err)
	srv.RunSecondPasses()
	require.Empty(t, srv.PubSub.TopicNames())
}

func TestSecondPassesThatAreRefusedHoldUpNoOther(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	srv.Expect(204, "DELETE", srv.CreateTopic("refused", 0), nil)
	refuseAfter(srv, "DeleteTopic", 0)
	// At one for each round of the reconciler, these would outlast the test's patience.
	const refused = 100
	srv.SQL(fmt.Sprintf(`INSERT INTO pulsub.tombstones (resources, passes, due_at)
		SELECT resources, 1, now() - interval '1 minute' FROM pulsub.tombstones, generate_series(2, %d)`, refused))
	srv.SQL(`INSERT INTO pulsub.tombstones (resources, passes, due_at) VALUES ('{}', 1, now())`)
	pulsubtest.Eventually(t, "the last in the queue is done", func() bool { return srv.Rows("tombstones") == refused })
}
