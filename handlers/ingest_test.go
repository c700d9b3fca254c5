package handlers_test

import (
	"context"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pulsub/pulsub/internal/app/embedded/google"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

var ingestOn = map[string]string{"pulsub.ingest": "true"}

func TestIngestKeepsEachKeysOrderThroughFailedPublishes(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	topic := pulsubtest.Namespace + "/orders"
	srv.Expect(204, "PUT", topic+"/partitions", map[string]any{"partitions": 3, "properties": ingestOn})
	srv.Expect(204, "PUT", topic+"/subscription/s", nil)
	ingest := srv.IngestTopic("orders")
	var republished atomic.Int64
	srv.PubSub.Faults().Intercept("Publish", func(_ context.Context, request any) error {
		if publish, _ := request.(*pubsubpb.PublishRequest); publish.GetTopic() != ingest && republished.Add(1) <= 3 {
			return status.Error(codes.PermissionDenied, "not yet")
		}
		return nil
	})

	want := map[string][]string{}
	var messages []*pubsub.Message
	for i, payload := range pulsubtest.Numbered("m", 200) {
		key := "key-" + strconv.Itoa(i%5)
		want[key] = append(want[key], payload)
		messages = append(messages, &pubsub.Message{Data: []byte(payload), OrderingKey: key, Attributes: map[string]string{"of": key}})
	}
	newGoogleClient(t, srv).publish(ingest, messages...)

	got := map[string][]string{}
	for _, message := range srv.Consume(topic+"/subscription/s", len(messages)) {
		got[message.Key] = append(got[message.Key], message.Payload)
		require.Equal(t, map[string]string{"of": message.Key}, message.Properties)
	}
	require.Equal(t, want, got)
	figures := srv.Stats(topic)
	require.Equal(t, []int64{200, 0}, []int64{figures.MsgInCounter, figures.Subscriptions["s"].ForeignMsgCounter})

	srv.Expect(204, "DELETE", topic+"/partitions", nil)
	require.Empty(t, slices.Concat(srv.PubSub.TopicNames(), srv.PubSub.SubscriptionNames()))
}

func TestIngestRunsWithoutARequestAndStoresAllTheAttributesThatGoogleTakes(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	topic := srv.CreateTopic("orders", 0)
	srv.CreateDirect(topic, "d")
	srv.Expect(204, "PUT", topic+"/properties", ingestOn)
	ingest, direct := srv.IngestTopic("orders"), srv.Resources("orders")[0].Subscriptions["d"]
	srv.Shutdown()

	many := map[string]string{}
	for _, name := range pulsubtest.Numbered("p", 95) {
		many[name] = ""
	}
	google := newGoogleClient(t, srv)
	google.publish(ingest, &pubsub.Message{Data: []byte("a"), OrderingKey: "k"},
		&pubsub.Message{Data: []byte("many"), OrderingKey: "k", Attributes: many}, &pubsub.Message{Data: []byte("b"), OrderingKey: "k"})
	srv.Restart()
	require.Equal(t, []string{"a", "many", "b"}, google.take(direct, 3))
	require.Zero(t, srv.Stats(topic).IngestDroppedCounter)
}

func TestIngestStoresARedeliveredMessageOnce(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	topic := srv.CreateTopic("orders", 0, "s")
	srv.Expect(204, "PUT", topic+"/properties", ingestOn)
	srv.PubSub.Faults().Set(google.Switches{Seed: 1, Duplicates: 0.2, ShortPulls: 0.5})
	sent := pulsubtest.Numbered("m", 50)
	var messages []*pubsub.Message
	for _, payload := range sent {
		messages = append(messages, &pubsub.Message{Data: []byte(payload), OrderingKey: "k"})
	}
	publisher := newGoogleClient(t, srv)
	publisher.publish(srv.IngestTopic("orders"), messages...)
	require.Equal(t, sent, pulsubtest.Payloads(srv.Consume(topic+"/subscription/s", len(sent))))

	publisher.publish(srv.IngestTopic("orders"), &pubsub.Message{Data: []byte("last"), OrderingKey: "k"})
	require.Equal(t, []string{"last"}, pulsubtest.Payloads(srv.Consume(topic+"/subscription/s", 1)))
}

func TestSwitchingIngestIsAllOrNothing(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	topic := srv.CreateTopic("orders", 0)
	properties := func() (read map[string]string) {
		srv.JSON("GET", topic+"/properties", nil, &read)
		return read
	}
	both := map[string]string{"pulsub.ingest": "true", "team": "shop"}
	srv.PubSub.Faults().FailNext("CreateSubscription", codes.PermissionDenied)
	require.GreaterOrEqual(t, srv.Do("PUT", topic+"/properties", both).Status, 500)
	require.Empty(t, properties())
	require.Empty(t, srv.IngestTopic("orders"))
	pulsubtest.Eventually(t, "the half-made ingest is removed", func() bool { return len(srv.PubSub.TopicNames()) == 1 })

	for range 2 {
		srv.Expect(204, "PUT", topic+"/properties", both)
	}
	require.Equal(t, both, properties())
	require.ElementsMatch(t, []string{srv.IngestTopic("orders"), srv.Resources("orders")[0].Topic}, srv.PubSub.TopicNames())

	srv.Expect(204, "DELETE", topic+"/properties?key=pulsub.ingest", nil)
	require.Equal(t, map[string]string{"team": "shop"}, properties())
	require.Len(t, srv.PubSub.TopicNames(), 1)
	pulsubtest.Eventually(t, "its subscription has drained", func() bool { return len(srv.PubSub.SubscriptionNames()) == 0 })
}
