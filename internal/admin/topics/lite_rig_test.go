package topics_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"testing"

	api "cloud.google.com/go/pubsublite/apiv1"
	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/pulsub/pulsub/internal/app/embedded/google/faults"
	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

const liteLocation = pulsubtest.LiteLocation

// liteRig is a server whose default cluster is on Lite, with Lite's own clients beside it.
type liteRig struct {
	*pulsubtest.Server
	t       *testing.T
	admin   *api.AdminClient
	cursors *api.CursorClient
	options []option.ClientOption
}

func startOnLite(t *testing.T) *liteRig {
	t.Helper()
	return newLiteRig(t, pulsubtest.Start(t, pulsubtest.ReconcileOften, func(o *server.Options) { o.Site.Kind = "lite" }))
}

func newLiteRig(t *testing.T, srv *pulsubtest.Server) *liteRig {
	t.Helper()
	r := &liteRig{Server: srv, t: t, options: []option.ClientOption{
		option.WithEndpoint(srv.PubSub.Addr()), option.WithoutAuthentication(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())),
	}}
	var err error
	r.admin, err = api.NewAdminClient(t.Context(), r.options...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.admin.Close() })
	r.cursors, err = api.NewCursorClient(t.Context(), r.options...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = r.cursors.Close() })
	return r
}

// liteTopic reads what stands behind a Pulsar name.
func (r *liteRig) liteTopic(name string) *pb.Topic {
	r.t.Helper()
	topic, err := r.admin.GetTopic(r.t.Context(), &pb.GetTopicRequest{Name: r.Resources(name)[0].Topic})
	require.NoError(r.t, err)
	return topic
}

// held lists the ids of all topics and subscriptions at Lite.
func (r *liteRig) held() (ids []string) {
	for _, name := range append(r.PubSub.LiteTopicNames(), r.PubSub.LiteSubscriptionNames()...) {
		ids = append(ids, path.Base(name))
	}
	return ids
}

func (r *liteRig) adminWrites() int { return r.PubSub.Faults().Calls(faults.LiteAdminWrites) }

func (r *liteRig) growOutside(topic string, partitions int64) {
	r.t.Helper()
	_, err := r.admin.UpdateTopic(r.t.Context(), &pb.UpdateTopicRequest{
		Topic:      &pb.Topic{Name: topic, PartitionConfig: &pb.Topic_PartitionConfig{Count: partitions}},
		UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"partition_config.count"}},
	})
	require.NoError(r.t, err)
}

func (r *liteRig) publishOutside(topic string, partition int64, messages ...*pb.PubSubMessage) {
	r.t.Helper()
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	client, err := api.NewPublisherClient(ctx, r.options...)
	require.NoError(r.t, err)
	defer func() { _ = client.Close() }()
	stream, err := client.Publish(ctx)
	require.NoError(r.t, err)
	for _, request := range []*pb.PublishRequest{
		{RequestType: &pb.PublishRequest_InitialRequest{InitialRequest: &pb.InitialPublishRequest{Topic: topic, Partition: partition}}},
		{RequestType: &pb.PublishRequest_MessagePublishRequest{MessagePublishRequest: &pb.MessagePublishRequest{Messages: messages}}},
	} {
		require.NoError(r.t, stream.Send(request))
		_, err := stream.Recv()
		require.NoError(r.t, err)
	}
}

func liteMessages(payloads ...string) (messages []*pb.PubSubMessage) {
	for _, payload := range payloads {
		messages = append(messages, &pb.PubSubMessage{Data: []byte(payload)})
	}
	return messages
}

func (r *liteRig) consume(topic, subscription string, count int) []string {
	r.t.Helper()
	return pulsubtest.Payloads(r.Consume(topic+"/subscription/"+subscription, count))
}

func (r *liteRig) awaitTidy() {
	r.t.Helper()
	pulsubtest.Eventually(r.t, "no intent is left", func() bool { return r.Rows("intents") == 0 })
}

func (r *liteRig) awaitDamage(topic string) {
	r.t.Helper()
	pulsubtest.Eventually(r.t, "health names the damage", func() bool {
		return r.Do(http.MethodGet, "/admin/v2/brokers/health", nil).Status == http.StatusServiceUnavailable
	})
	require.NotEmpty(r.t, r.Stats(topic).MissingResources)
}

func capacityOf(name string) string { return "/pulsub/v1/capacity?topic=" + url.QueryEscape(name) }

func partition(topic string, index int) string { return fmt.Sprintf("%s-partition-%d", topic, index) }
