package google_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/pulsub/pulsub/internal/app/embedded/google"
)

const day = 24 * time.Hour

func mask(paths ...string) *fieldmaskpb.FieldMask { return &fieldmaskpb.FieldMask{Paths: paths} }

func pairs(n int) map[string]string {
	m := map[string]string{}
	for i := range n {
		m[fmt.Sprint("k", i)] = "v"
	}
	return m
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	h := startOrdered(t)
	topic := func(config *pb.Topic) error {
		fresh := &pb.Topic{Name: orders + "2"}
		proto.Merge(fresh, config)
		return errOf(h.CreateTopic(h.ctx, fresh))
	}
	sub := func(config *pb.Subscription) error {
		fresh := &pb.Subscription{Name: billing + "2", Topic: orders}
		proto.Merge(fresh, config)
		return errOf(h.CreateSubscription(h.ctx, fresh))
	}
	update := func(paths ...string) error {
		return errOf(h.UpdateSubscription(h.ctx,
			&pb.UpdateSubscriptionRequest{Subscription: &pb.Subscription{Name: billing}, UpdateMask: mask(paths...)}))
	}
	publish := func(messages ...*pb.PubsubMessage) error {
		return errOf(h.Publish(h.ctx, &pb.PublishRequest{Topic: orders, Messages: messages}))
	}
	attribute := func(key, value string) error {
		return publish(&pb.PubsubMessage{Attributes: map[string]string{key: value}})
	}
	x := func(n int) string { return strings.Repeat("x", n) }

	for code, cases := range map[codes.Code]map[string]error{
		codes.InvalidArgument: {
			"projects/{project}/topics": topic(&pb.Topic{Name: "orders"}),
			"invalid resource name":     topic(&pb.Topic{Name: "projects/a\x00/topics/orders"}),
			`id "ab"`:                   topic(&pb.Topic{Name: project + "/topics/ab"}),
			`id "google"`:               topic(&pb.Topic{Name: project + "/topics/google"}),
			`id "a:b"`:                  topic(&pb.Topic{Name: project + "/topics/a:b"}),
			`id "xxx`:                   topic(&pb.Topic{Name: project + "/topics/" + x(256)}),
			"invalid label":             topic(&pb.Topic{Labels: map[string]string{"k": "Upper"}}),
			"65 labels":                 topic(&pb.Topic{Labels: pairs(65)}),
			"duration is 9m":            topic(&pb.Topic{MessageRetentionDuration: durationpb.New(9 * time.Minute)}),
			"duration is 768h":          sub(&pb.Subscription{MessageRetentionDuration: durationpb.New(32 * day)}),
			"ack_deadline_seconds is 9": sub(&pb.Subscription{AckDeadlineSeconds: 9}),
			"expiration_policy.ttl":     sub(&pb.Subscription{ExpirationPolicy: &pb.ExpirationPolicy{Ttl: durationpb.New(2 * day)}}),
			"update_mask is empty":      update(),
			`"enable_message_ordering"`: update("enable_message_ordering"),
			`"nonsense"`:                update("nonsense"),
			"has 0 messages":            publish(),
			"has 1001 messages":         errOf(h.Publish(h.ctx, publishRequest("", numbers(1001)...))),
			"limit of 10000000":         errOf(h.Publish(h.ctx, publishRequest("", x(10_000_000)))),
			"ordering key has":          errOf(h.Publish(h.ctx, publishRequest(x(1001), "m"))),
			"message is empty":          publish(&pb.PubsubMessage{OrderingKey: "a"}),
			"same ordering key":         publish(publishRequest("a", "m").Messages[0], publishRequest("b", "m").Messages[0]),
			"101 attributes":            publish(&pb.PubsubMessage{Attributes: pairs(101)}),
			"key has 257":               attribute(x(257), ""),
			"has 1025 bytes":            attribute("k", x(1025)),
			"reserved":                  attribute("Goog-x", ""),
			"max_messages":              errOf(h.Pull(h.ctx, &pb.PullRequest{Subscription: billing})),
			"ack_ids is empty":          errOf(h.Acknowledge(h.ctx, &pb.AcknowledgeRequest{Subscription: billing})),
			"fewer ack ids":             errOf(h.Acknowledge(h.ctx, &pb.AcknowledgeRequest{Subscription: billing, AckIds: numbers(90_000)})),
			"is 601":                    errOf(h.ModifyAckDeadline(h.ctx, &pb.ModifyAckDeadlineRequest{AckDeadlineSeconds: 601})),
			"time is missing":           errOf(h.Seek(h.ctx, &pb.SeekRequest{Subscription: billing})),
			"page_token":                errOf(h.ListTopics(h.ctx, &pb.ListTopicsRequest{Project: project, PageToken: "AAAA"})),
		},
		codes.Unimplemented: {
			"schema_settings":              topic(&pb.Topic{SchemaSettings: &pb.SchemaSettings{}}),
			"filter":                       sub(&pb.Subscription{Filter: "attributes:k"}),
			"dead_letter_policy":           sub(&pb.Subscription{DeadLetterPolicy: &pb.DeadLetterPolicy{}}),
			"enable_exactly_once_delivery": sub(&pb.Subscription{EnableExactlyOnceDelivery: true}),
			"retry_policy":                 update("retry_policy"),
			"snapshot":                     errOf(h.Seek(h.ctx, &pb.SeekRequest{Target: &pb.SeekRequest_Snapshot{}})),
		},
		codes.AlreadyExists: {orders: topic(&pb.Topic{Name: orders}), billing: sub(&pb.Subscription{Name: billing})},
		codes.NotFound: {
			orders + "3":  sub(&pb.Subscription{Topic: orders + "3"}),
			billing + "3": errOf(h.Pull(h.ctx, &pb.PullRequest{Subscription: billing + "3", MaxMessages: 1})),
			billing + "4": errOf(h.GetSubscription(h.ctx, &pb.GetSubscriptionRequest{Subscription: billing + "4"})),
		},
	} {
		for reason, err := range cases {
			require.ErrorContains(t, err, reason)
			requireCode(t, code, err)
		}
	}
	require.Equal(t, []string{orders}, h.TopicNames())
	require.Equal(t, []string{billing}, h.SubscriptionNames())
	require.Empty(t, h.drain())
	require.NoError(t, attribute("googclient_traceparent", x(1024)))
}

func TestSettingsAreDefaultedUpdatedAndKept(t *testing.T) {
	t.Parallel()
	h := startOrdered(t)
	push := &pb.PushConfig{PushEndpoint: "https://push.invalid/"}
	h.ok(h.UpdateTopic(h.ctx, &pb.UpdateTopicRequest{
		Topic:      &pb.Topic{Name: orders, MessageRetentionDuration: durationpb.New(31 * day), Labels: pairs(1)},
		UpdateMask: mask("message_retention_duration"),
	}))
	h.ok(h.UpdateSubscription(h.ctx, &pb.UpdateSubscriptionRequest{
		Subscription: &pb.Subscription{Name: billing, PushConfig: push, Labels: pairs(2)},
		UpdateMask:   mask("push_config", "labels"),
	}))
	h = h.restart()

	topic, err := h.GetTopic(h.ctx, &pb.GetTopicRequest{Topic: orders})
	require.NoError(t, err)
	require.Empty(t, topic.Labels)
	sub, err := h.GetSubscription(h.ctx, &pb.GetSubscriptionRequest{Subscription: billing})
	require.NoError(t, err)
	require.True(t, proto.Equal(&pb.Subscription{
		Name: billing, Topic: orders, EnableMessageOrdering: true, PushConfig: push, Labels: pairs(2),
		AckDeadlineSeconds: 10, State: pb.Subscription_ACTIVE,
		MessageRetentionDuration:      durationpb.New(7 * day),
		TopicMessageRetentionDuration: durationpb.New(31 * day),
		ExpirationPolicy:              &pb.ExpirationPolicy{Ttl: durationpb.New(31 * day)},
	}, sub), "%v", sub)
	requireCode(t, codes.FailedPrecondition, errOf(h.open(0, 0).Recv()))
}

func TestADeletedTopicLeavesItsSubscriptionsTheirBacklog(t *testing.T) {
	t.Parallel()
	h := startOrdered(t)
	h.publish("a", "old")
	h.ok(h.DeleteTopic(h.ctx, &pb.DeleteTopicRequest{Topic: orders}))
	requireCode(t, codes.NotFound, errOf(h.Publish(h.ctx, publishRequest("a", "refused"))))
	h.ok(h.CreateTopic(h.ctx, &pb.Topic{Name: orders}))
	h.publish("a", "new")
	h = h.restart()

	sub, err := h.GetSubscription(h.ctx, &pb.GetSubscriptionRequest{Subscription: billing})
	require.NoError(t, err)
	require.Equal(t, "_deleted-topic_", sub.Topic)
	attached, err := h.ListTopicSubscriptions(h.ctx, &pb.ListTopicSubscriptionsRequest{Topic: orders})
	require.NoError(t, err)
	require.Empty(t, attached.Subscriptions)
	require.Equal(t, []string{"old"}, h.drain())
}

func TestListsArePagedWithinAProject(t *testing.T) {
	t.Parallel()
	h := startOrdered(t)
	elsewhere := project + "2/subscriptions/billing"
	for _, name := range []string{billing + "2", billing + "3", elsewhere} {
		h.ok(h.CreateSubscription(h.ctx, &pb.Subscription{Name: name, Topic: orders}))
	}
	first, err := h.ListSubscriptions(h.ctx, &pb.ListSubscriptionsRequest{Project: project, PageSize: 2})
	require.NoError(t, err)
	require.Len(t, first.Subscriptions, 2)
	last, err := h.ListSubscriptions(h.ctx, &pb.ListSubscriptionsRequest{Project: project, PageToken: first.NextPageToken})
	require.NoError(t, err)
	require.Len(t, last.Subscriptions, 1)
	require.Equal(t, billing+"3", last.Subscriptions[0].Name)
	require.Empty(t, last.NextPageToken)

	attached, err := h.ListTopicSubscriptions(h.ctx, &pb.ListTopicSubscriptionsRequest{Topic: orders})
	require.NoError(t, err)
	require.Equal(t, []string{billing, billing + "2", billing + "3", elsewhere}, attached.Subscriptions)
	topics, err := h.ListTopics(h.ctx, &pb.ListTopicsRequest{Project: project + "2"})
	require.NoError(t, err)
	require.Empty(t, topics.Topics)
}

// createTopics makes n calls at once, and counts those that end with the code.
func (h *harness) createTopics(n int, name func(i int) string, code codes.Code) int {
	var calls errgroup.Group
	calls.SetLimit(500)
	var count atomic.Int32
	for i := range n {
		calls.Go(func() error {
			err := errOf(h.CreateTopic(h.ctx, &pb.Topic{Name: name(i)}))
			if status.Code(err) != code {
				return err
			}
			count.Add(1)
			return nil
		})
	}
	require.NoError(h.t, calls.Wait())
	return int(count.Load())
}

func TestOneOfManyConcurrentCreatesWins(t *testing.T) {
	t.Parallel()
	require.Equal(t, 49, start(t).createTopics(50, func(int) string { return orders }, codes.AlreadyExists))
}

func TestProjectQuota(t *testing.T) {
	t.Parallel()
	h := start(t)
	h.Faults().Set(google.Switches{ProjectQuotas: true})
	require.Equal(t, 3, h.createTopics(10_003, func(i int) string { return fmt.Sprint(orders, i) }, codes.ResourceExhausted))
	h.ok(h.CreateTopic(h.ctx, &pb.Topic{Name: "projects/other/topics/orders"}))
	h.ok(h.DeleteTopic(h.ctx, &pb.DeleteTopicRequest{Topic: orders + "0"}))
	h.ok(h.CreateTopic(h.ctx, &pb.Topic{Name: orders}))
}
