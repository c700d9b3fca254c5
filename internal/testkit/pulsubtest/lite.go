package pulsubtest

import (
	api "cloud.google.com/go/pubsublite/apiv1"
	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// LiteLocation is where the embedded Lite's cluster has its resources.
const LiteLocation = "projects/local/locations/us-central1-a"

// MakeLiteTopic makes a topic and its subscriptions as their users would have before pulsub, and gives the topic's path
// as Lite lists it, with the project's number.
func (s *Server) MakeLiteTopic(id string, partitions int64, subscriptions ...string) string {
	s.t.Helper()
	admin, err := api.NewAdminClient(s.t.Context(), option.WithEndpoint(s.PubSub.Addr()), option.WithoutAuthentication(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())))
	require.NoError(s.t, err)
	defer func() { _ = admin.Close() }()
	topic, err := admin.CreateTopic(s.t.Context(), &pb.CreateTopicRequest{Parent: LiteLocation, TopicId: id, Topic: &pb.Topic{
		PartitionConfig: &pb.Topic_PartitionConfig{Count: partitions, Dimension: &pb.Topic_PartitionConfig_Capacity_{
			Capacity: &pb.Topic_PartitionConfig_Capacity{PublishMibPerSec: 6, SubscribeMibPerSec: 12},
		}},
		RetentionConfig: &pb.Topic_RetentionConfig{PerPartitionBytes: 50 << 30},
	}})
	require.NoError(s.t, err)
	for _, subscription := range subscriptions {
		_, err := admin.CreateSubscription(s.t.Context(), &pb.CreateSubscriptionRequest{Parent: LiteLocation, SubscriptionId: subscription,
			Subscription: &pb.Subscription{Topic: topic.GetName(), DeliveryConfig: &pb.Subscription_DeliveryConfig{
				DeliveryRequirement: pb.Subscription_DeliveryConfig_DELIVER_IMMEDIATELY,
			}}})
		require.NoError(s.t, err)
	}
	return topic.GetName()
}
