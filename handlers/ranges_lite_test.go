package handlers_test

import (
	"net/http"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/embedded/google"
	"github.com/pulsub/pulsub/internal/front/framing"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/session/ranges"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestRangesFindWhatLitesOwnClientsPublishAndCloseItsGaps(t *testing.T) {
	l := startSharedLite(t, google.Switches{LiteGaps: 0.5})
	topic := l.CreateTopic("orders", 0, "sub")
	r, outside := ranger{l.Client, t, "orders"}, l.outsiderOn("orders")
	from := r.offsets("").Cursor
	var sent []string
	publish := func(prefix string) {
		sent = pulsubtest.Numbered(prefix, 20)
		for _, payload := range sent {
			outside.publish(payload)
		}
	}

	publish("looked up")
	to := r.offsets("").Latest
	require.Equal(t, sent, entryPayloads(r.read(0, from[0], to[0])))

	publish("planned")
	from = to
	pulsubtest.Eventually(t, "a plan has them", func() bool { to = r.plan(ranges.Step{From: from}); return to[0].Offset == 40 })
	require.Equal(t, sent, entryPayloads(r.read(0, from[0], to[0])))

	// A mark stays good when all before it has been trimmed.
	l.Expect(http.StatusNoContent, http.MethodDelete, topic+"/truncate", nil)
	require.Equal(t, to, r.plan(ranges.Step{From: to}))

	following := l.Go(http.MethodGet, r.route("messages", "partition=0&from=40&fromLineage="+to[0].Lineage), nil)
	outside.publish("followed")
	frames, err := framing.Decode([]byte(following().Body), 10)
	require.NoError(t, err)
	require.Equal(t, []string{"followed"}, entryPayloads(frames[0].Entries))
	require.Equal(t, framing.Again, frames[1].Kind)
}

func TestTheEarliestOffsetOfAFullLitePartitionCanBeRead(t *testing.T) {
	l := startSharedLite(t, google.Switches{LiteStorage: 10 * 256})
	topic, r := l.CreateTopic("orders", 0, "sub"), ranger{l.Client, t, "orders"}
	sent := pulsubtest.Numbered("m", 30)
	for _, payload := range sent {
		l.Publish(topic, payload)
	}
	offsets := r.offsets("")
	first := offsets.Earliest[0]
	require.Positive(t, first.Offset)
	require.Equal(t, first, offsets.Cursor[0])
	require.Equal(t, sent[first.Offset:], entryPayloads(r.read(0, first, offsets.Latest[0])))
}

func TestARangeIsTheSameBeforeAndAfterAMove(t *testing.T) {
	t.Parallel()
	l := &sharedLite{Server: pulsubtest.Start(t), t: t}
	l.PubSub.Faults().Set(google.Switches{LiteGaps: 0.5})
	l.UseLite()
	l.CreateTopic("orders", 0, "sub")
	r, outside := ranger{l.Client, t, "orders"}, l.outsiderOn("orders")
	r.publish(&pulsar.Message{}, &pulsar.Message{
		Payload: []byte{0, 0xff}, Key: "\xff\x00", HasKey: true, EventTime: time.UnixMicro(1_700_000_000_123_456),
		Properties: map[string]string{"pulsub.pos": "v", "googclient_x": ""}, Attributes: map[string][][]byte{"many": {{0xfe}, {}}},
	})
	_, err := outside.send(&pubsub.Message{Data: []byte("theirs"), OrderingKey: "key", Attributes: map[string]string{"name": "value"}})
	require.NoError(t, err)
	outside.publish(pulsubtest.Numbered("more", 10)...)
	offsets := r.offsets("")
	onLite := r.read(0, offsets.Earliest[0], offsets.Latest[0])
	require.Len(t, onLite, 13)

	l.AwaitMove(l.BeginMove("orders").ID)
	require.Equal(t, offsets, r.offsets(""))
	require.Equal(t, onLite, r.read(0, offsets.Earliest[0], offsets.Latest[0]))
	r.publish(&pulsar.Message{Payload: []byte("on Pub/Sub")})
	require.Equal(t, []string{"on Pub/Sub"}, entryPayloads(r.read(0, offsets.Latest[0], r.plan(ranges.Step{From: offsets.Latest})[0])))
}
