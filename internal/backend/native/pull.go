package native

import (
	"context"
	"time"

	api "cloud.google.com/go/pubsub/v2/apiv1"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/googleapis/gax-go/v2"
	"google.golang.org/grpc/codes"

	"github.com/pulsub/pulsub/internal/backend/pubsub"
	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	maxPull = 1000
	// immediatePulls is how many empty replies pass for "nothing is available". One proves nothing.
	immediatePulls = 5
	// googleWait is the least wait at Google, which often answers an immediate pull with nothing despite a backlog.
	googleWait = 2 * time.Second
	// replyGrace is how long a new pull is safe from cancellation. With a backlog its reply is on the way,
	// and the messages of a cancelled reply would stay outstanding until their ack deadline.
	replyGrace = 500 * time.Millisecond
	emptyPause = 10 * time.Millisecond
)

// Delivery is one arrival of a message. Its ordering key is its key, and its attributes are its properties.
type Delivery struct {
	pulsar.Message
	ID, AckID   string
	PublishTime time.Time
	// Attempt counts from 1 on a subscription with a dead-letter policy, and is 0 on others.
	Attempt int
}

// Pull leases up to count messages (at most 1,000) for the subscription's deadline, and returns none if
// none came within wait. Nothing is fetched ahead. What arrives as ctx ends is still returned, so that
// the caller can release it.
func (s *Subscription) Pull(ctx context.Context, count int, wait time.Duration) ([]Delivery, error) {
	if s.isGoogle {
		wait = max(wait, googleWait)
	}
	request := &pubsubpb.PullRequest{Subscription: s.Path, MaxMessages: int32(min(max(count, 1), maxPull))}
	if wait <= 0 {
		return s.pullAvailable(ctx, request)
	}
	waiting, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for waiting.Err() == nil {
		deliveries, err := s.pull(waiting, request)
		if len(deliveries) > 0 {
			return deliveries, nil
		}
		// Google may end a pull that found nothing with DEADLINE_EXCEEDED.
		if err = unless(err, codes.DeadlineExceeded); err != nil && waiting.Err() == nil {
			return nil, refusal(ctx, "pull from", s.Path, err)
		}
		_ = gax.Sleep(waiting, emptyPause) // The loop looks at the context.
	}
	return nil, ctx.Err()
}

func (s *Subscription) pullAvailable(ctx context.Context, request *pubsubpb.PullRequest) (deliveries []Delivery, err error) {
	request.ReturnImmediately = true //nolint:staticcheck // Deprecated, but the only way not to wait.
	bounded, cancel := context.WithTimeout(ctx, ackTimeout)
	defer cancel()
	for tries := 0; tries < immediatePulls && len(deliveries) == 0 && err == nil; tries++ {
		deliveries, err = s.pull(bounded, request)
	}
	return deliveries, refusal(ctx, "pull from", s.Path, err)
}

func (s *Subscription) pull(ctx context.Context, request *pubsubpb.PullRequest) ([]Delivery, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	call, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	safeUntil := time.Now().Add(replyGrace)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Until(safeUntil), cancel) })()

	var reply *pubsubpb.PullResponse
	err := s.clients.Subscriptions.Use(func(client *api.SubscriptionAdminClient) (err error) {
		reply, err = client.Pull(call, request)
		return err
	})
	deliveries := make([]Delivery, len(reply.GetReceivedMessages()))
	for i, received := range reply.GetReceivedMessages() {
		m := received.GetMessage()
		deliveries[i] = Delivery{
			Message: pulsar.Message{Payload: m.GetData(), Key: m.GetOrderingKey(), HasKey: m.GetOrderingKey() != "", Properties: m.GetAttributes()},
			ID:      m.GetMessageId(), AckID: received.GetAckId(), PublishTime: m.GetPublishTime().AsTime(), Attempt: int(received.GetDeliveryAttempt()),
		}
	}
	return deliveries, err
}

// Ack acknowledges deliveries, any number of them. It is best effort: they may still come again.
func (s *Subscription) Ack(ctx context.Context, ackIDs []string) error {
	return s.inPages(ctx, "acknowledge on", ackIDs, func(ctx context.Context, client *api.SubscriptionAdminClient, page []string) error {
		return client.Acknowledge(ctx, &pubsubpb.AcknowledgeRequest{Subscription: s.Path, AckIds: page})
	})
}

// Extend keeps deliveries from coming again for that long from now, in whole seconds up to MaxDeadline.
func (s *Subscription) Extend(ctx context.Context, ackIDs []string, deadline time.Duration) error {
	return s.inPages(ctx, "change ack deadlines on", ackIDs, func(ctx context.Context, client *api.SubscriptionAdminClient, page []string) error {
		return client.ModifyAckDeadline(ctx, &pubsubpb.ModifyAckDeadlineRequest{Subscription: s.Path, AckIds: page, AckDeadlineSeconds: seconds(deadline)})
	})
}

// Release hands deliveries back. On an ordered subscription the later messages of their keys come again too.
func (s *Subscription) Release(ctx context.Context, ackIDs []string) error {
	return s.Extend(ctx, ackIDs, 0)
}

func (s *Subscription) inPages(ctx context.Context, action string, ackIDs []string,
	call func(context.Context, *api.SubscriptionAdminClient, []string) error,
) error {
	for len(ackIDs) > 0 {
		count := pubsub.FitAckIDs(ackIDs)
		bounded, cancel := context.WithTimeout(ctx, ackTimeout)
		err := s.clients.Subscriptions.Use(func(client *api.SubscriptionAdminClient) error { return call(bounded, client, ackIDs[:count]) })
		cancel()
		if err != nil {
			return refusal(ctx, action, s.Path, err)
		}
		ackIDs = ackIDs[count:]
	}
	return nil
}
