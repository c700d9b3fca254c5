package handlers_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsublite"
	litev1 "cloud.google.com/go/pubsublite/apiv1"
	"cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"cloud.google.com/go/pubsublite/pscompat"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/pulsub/pulsub/internal/app/embedded/google"
	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/pulsar/stats"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/testkit/sockettest"
	"github.com/pulsub/pulsub/store"
)

// sharedLite is a server whose topics are on Lite, and Lite's own clients beside it.
type sharedLite struct {
	*pulsubtest.Server
	t *testing.T
}

func allOnLite(o *server.Options) { o.Site.Kind = store.KindLite }

// startSharedLite allows one stream on a subscription's partition, as Google may.
func startSharedLite(t *testing.T, switches google.Switches) *sharedLite {
	t.Helper()
	t.Parallel()
	l := &sharedLite{Server: pulsubtest.Start(t, allOnLite), t: t}
	switches.LiteOneStream = true
	l.PubSub.Faults().Set(switches)
	return l
}

func (l *sharedLite) clientOptions() []option.ClientOption {
	return []option.ClientOption{
		option.WithEndpoint(l.PubSub.Addr()), option.WithoutAuthentication(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())),
	}
}

func (l *sharedLite) admin() *pubsublite.AdminClient {
	admin, err := pubsublite.NewAdminClient(l.t.Context(), "us-central1", l.clientOptions()...)
	require.NoError(l.t, err)
	l.t.Cleanup(func() { require.NoError(l.t, admin.Close()) })
	return admin
}

func (l *sharedLite) cursors() *litev1.CursorClient {
	client, err := litev1.NewCursorClient(l.t.Context(), l.clientOptions()...)
	require.NoError(l.t, err)
	l.t.Cleanup(func() { require.NoError(l.t, client.Close()) })
	return client
}

// cursorOf reads Lite's cursor of a subscription's first partition.
func (l *sharedLite) cursorOf(client *litev1.CursorClient, subscription string) int64 {
	for cursor, err := range client.ListPartitionCursors(l.t.Context(), &pubsublitepb.ListPartitionCursorsRequest{Parent: subscription}).All() {
		require.NoError(l.t, err)
		if cursor.GetPartition() == 0 {
			return cursor.GetCursor().GetOffset()
		}
	}
	return 0
}

func (l *sharedLite) setCursor(subscription string, offset int64) {
	_, err := l.cursors().CommitCursor(l.t.Context(), &pubsublitepb.CommitCursorRequest{Subscription: subscription, Cursor: &pubsublitepb.Cursor{Offset: offset}})
	require.NoError(l.t, err)
}

// outsider is one of Lite's own publishers.
type outsider struct {
	t      *testing.T
	client *pscompat.PublisherClient
}

// outsiderOn publishes to a Lite path, or to what is behind a topic of public/default.
func (l *sharedLite) outsiderOn(topic string) outsider {
	if !strings.HasPrefix(topic, "projects/") {
		topic = l.Resources(topic)[0].Topic
	}
	client, err := pscompat.NewPublisherClientWithSettings(l.t.Context(), topic, pscompat.PublishSettings{DelayThreshold: time.Millisecond}, l.clientOptions()...)
	require.NoError(l.t, err)
	l.t.Cleanup(client.Stop)
	return outsider{t: l.t, client: client}
}

// send may be called from any goroutine.
func (o outsider) send(messages ...*pubsub.Message) (places []pscompat.MessageMetadata, err error) {
	var results []*pubsub.PublishResult
	for _, message := range messages {
		results = append(results, o.client.Publish(o.t.Context(), message))
	}
	for _, result := range results {
		id, err := result.Get(o.t.Context())
		if err != nil {
			return nil, err
		}
		place, err := pscompat.ParseMessageMetadata(id)
		if err != nil {
			return nil, err
		}
		places = append(places, *place)
	}
	return places, nil
}

// publish gives the messages' offsets.
func (o outsider) publish(payloads ...string) (offsets []int64) {
	o.t.Helper()
	var messages []*pubsub.Message
	for _, payload := range payloads {
		messages = append(messages, &pubsub.Message{Data: []byte(payload)})
	}
	places, err := o.send(messages...)
	require.NoError(o.t, err)
	for _, place := range places {
		offsets = append(offsets, place.Offset)
	}
	return offsets
}

func (l *sharedLite) awaitSubscription(topic, what string, condition func(*stats.Subscription) bool) {
	l.t.Helper()
	pulsubtest.Eventually(l.t, what, func() bool {
		return l.Do(http.MethodGet, topic+"/stats", nil).Status == http.StatusOK && condition(l.Stats(topic).Subscriptions["s"])
	})
}

func (l *sharedLite) awaitBacklog(topic string, backlog int64) {
	l.t.Helper()
	l.awaitSubscription(topic, fmt.Sprint("the backlog is ", backlog), func(s *stats.Subscription) bool { return s.MsgBacklog == backlog })
}

func (l *sharedLite) dial(role, rest string) *sockettest.Socket {
	l.t.Helper()
	return sockettest.Dial(l.t, l.URL+"/ws/v2/"+role+"/persistent/public/default/"+rest)
}

func (l *sharedLite) fetch(topic, id string) pulsubtest.Reply {
	position := pulsubtest.ParseID(l.t, id).Position
	return l.Do(http.MethodGet, fmt.Sprintf("%s/ledger/%d/entry/%d", topic, position.Ledger, position.Entry), nil)
}

func (l *sharedLite) entriesOf(messages []pulsubtest.Message) (entries []int64) {
	for _, m := range messages {
		entries = append(entries, pulsubtest.ParseID(l.t, m.MessageID).Entry)
	}
	return entries
}
