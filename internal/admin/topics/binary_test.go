package topics_test

import (
	"encoding/json"
	"maps"
	"strings"
	"testing"
	"time"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/control/client"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/testkit/sockettest"
)

const binaryAttributes = `{"raw":["/w=="],"tags":["YQ==","Yg=="]}`

func requireWhole(t *testing.T, message []byte) {
	t.Helper()
	var shown struct {
		Key, EventTime   string
		KeyIsBase64      bool
		Properties       map[string]string
		AttributesBase64 json.RawMessage
	}
	require.NoError(t, json.Unmarshal(message, &shown))
	require.Equal(t, "/wAB", shown.Key, "%s", message)
	require.True(t, shown.KeyIsBase64)
	require.Equal(t, "text", shown.Properties["plain"])
	require.JSONEq(t, binaryAttributes, string(shown.AttributesBase64))
	require.Equal(t, "2026-01-02T03:04:05.678Z", shown.EventTime)
}

func (r *liteRig) receiveOne(path string) []byte {
	r.t.Helper()
	var batch struct{ Messages []json.RawMessage }
	r.JSON("POST", path+"/receive?wait=30&max=1", nil, &batch)
	require.Len(r.t, batch.Messages, 1)
	return batch.Messages[0]
}

func TestWhatOnlyLiteCanHoldIsForwardedToPubSubOnAnyReplica(t *testing.T) {
	t.Parallel()
	r := newLiteRig(t, pulsubtest.Start(t, pulsubtest.ReconcileOften))
	other := r.Replica()
	targets := map[string]*pulsubtest.Server{"near": r.Server, "far": other, "dead": other}
	for name, owner := range targets {
		owner.Stats(owner.CreateTopic(name, 0, "rest"))
	}
	r.UseLite()
	r.Stats(r.CreateTopic("orders", 0, "near", "far", "dead"))
	properties := map[string]string{"long": strings.Repeat("x", 5000)}
	for _, name := range pulsubtest.Numbered("p", 120) {
		properties[name] = name
	}
	message := &pb.PubSubMessage{Data: []byte("hello"), EventTime: timestamppb.New(time.Unix(-1, 5e8)), Attributes: map[string]*pb.AttributeValues{}}
	for name, value := range properties {
		message.Attributes[name] = &pb.AttributeValues{Values: [][]byte{[]byte(value)}}
	}
	r.publishOutside(r.Resources("orders")[0].Topic, 0, message)

	const prefix = "persistent://public/default/"
	for _, name := range []string{"near", "far"} {
		worker := object{"kind": "consume", "topic": prefix + "orders", "subscription": name, "targetTopic": prefix + name}
		require.Less(t, r.Do("PUT", "/pulsub/v1/workers/public/"+name, worker).Status, 300)
	}
	socket := sockettest.Dial(t, r.URL+"/ws/v2/consumer/persistent/public/default/orders/dead"+
		"?subscriptionType=Shared&maxRedeliverCount=1&negativeAckRedeliveryDelay=1&deadLetterTopic="+prefix+"dead")
	socket.Nack(socket.Next())
	socket.Nack(socket.Next())
	for name := range targets {
		var got struct {
			Payload, EventTime string
			Properties         map[string]string
		}
		require.NoError(t, json.Unmarshal(r.receiveOne(pulsubtest.Namespace+"/"+name+"/subscription/rest"), &got))
		if name == "dead" {
			require.Equal(t, "persistent://public/default/orders", got.Properties[pulsar.RealTopicProperty])
			maps.DeleteFunc(got.Properties, func(name, _ string) bool { return pulsar.IsOriginProperty(name) })
		}
		require.Equal(t, []any{"hello", "1969-12-31T23:59:59.5Z", properties}, []any{got.Payload, got.EventTime, got.Properties}, name)
	}
}

func TestWhatOnlyLiteCanHoldReachesEveryKindOfConsumer(t *testing.T) {
	t.Parallel()
	r := startOnLite(t)
	topic := r.CreateTopic("orders", 0, "rest", "socket", "worker", "forward", "relay")
	copies := r.CreateTopic("copies", 0, "rest")
	r.publishOutside(r.Resources("orders")[0].Topic, 0, &pb.PubSubMessage{
		Key: []byte{0xff, 0, 1}, Data: []byte("hello"), EventTime: timestamppb.New(time.Date(2026, 1, 2, 3, 4, 5, 678e6, time.UTC)),
		Attributes: map[string]*pb.AttributeValues{
			"plain": {Values: [][]byte{[]byte("text")}}, "tags": {Values: [][]byte{[]byte("a"), []byte("b")}}, "raw": {Values: [][]byte{{0xff}}},
		},
	})
	requireWhole(t, r.receiveOne(topic+"/subscription/rest"))

	peeked := r.Expect(200, "GET", topic+"/subscription/socket/position/1", nil).Header
	require.Equal(t, "/wAB", peeked.Get("X-Pulsar-partition-key"))
	require.Equal(t, "true", peeked.Get("X-Pulsar-partition-key-b64-encoded"))
	require.JSONEq(t, binaryAttributes, peeked.Get("X-Pulsub-Attributes-Base64"))

	socket, _, err := websocket.Dial(t.Context(), "ws"+strings.TrimPrefix(r.URL, "http")+"/ws/v2/consumer/persistent/public/default/orders/socket", nil) //nolint:bodyclose // Dial does.
	require.NoError(t, err)
	defer func() { _ = socket.CloseNow() }()
	_, frame, err := socket.Read(t.Context())
	require.NoError(t, err)
	requireWhole(t, frame)

	const workers, orders, target = "/pulsub/v1/workers/public/", "persistent://public/default/orders", "persistent://public/default/copies"
	require.Less(t, r.Do("PUT", workers+"pull", object{"kind": "consume", "topic": orders, "subscription": "worker"}).Status, 300)
	requireWhole(t, r.receiveOne(workers+"pull"))
	require.Less(t, r.Do("PUT", workers+"push", object{"kind": "consume", "topic": orders, "subscription": "forward", "targetTopic": target}).Status, 300)
	requireWhole(t, r.receiveOne(copies+"/subscription/rest"))

	// This is how one replica consumes and publishes for another, here onto Pub/Sub.
	peer := client.New(r.URL)
	defer peer.Close()
	from, err := pulsar.ParseTopic(orders)
	require.NoError(t, err)
	batch, err := peer.Receive(t.Context(), from, "relay", pulsar.ReceiveRequest{Max: 1, Wait: 30 * time.Second, Deadline: time.Minute})
	require.NoError(t, err)
	require.Len(t, batch.Deliveries, 1)
	to, err := pulsar.ParseTopic("persistent://p/pubsub/ns/copies")
	require.NoError(t, err)
	other := r.Replica(func(o *server.Options) { o.Site.Kind = "pubsub" })
	other.Expect(204, "PUT", client.TopicPath(to)+"/subscription/rest", nil)
	results, err := peer.At(other.URL).Publish(t.Context(), &pulsar.Publication{Topic: to, Messages: []*pulsar.Message{&batch.Deliveries[0].Message}})
	require.NoError(t, err)
	require.NoError(t, results[0].Err)
	requireWhole(t, r.receiveOne(client.SubscriptionPath(to, "rest")))

	for body, reason := range map[string]string{
		`{"payload":"x","key":"not base64!","keyIsBase64":true}`:                   "standard base64",
		`{"payload":"x","properties":{"a":"b"},"attributesBase64":{"a":["YQ=="]}}`: "in both",
	} {
		require.Contains(t, r.Expect(400, "POST", topic+"/messages", `{"messages":[`+body+`]}`).Reason(), reason)
	}
	for _, at := range []string{`[1]`, `[1,-1]`, `[1,1000000000]`, `[-9000000000001,0]`, `[1,0],"eventTime":5`} {
		body := `{"messages":[{"payload":"x","eventTimeUnix":` + at + `}]}`
		require.Contains(t, r.Expect(400, "POST", topic+"/messages?enveloped=true", body).Reason(), "eventTimeUnix")
	}
}
