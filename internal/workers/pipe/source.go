package pipe

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pulsub/pulsub/internal/admin/topics"
	"github.com/pulsub/pulsub/internal/backend/native"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/workers/spec"
)

// receiptsAtOnce bounds the calls that settle messages which came from a Pulsar topic in many polls.
const receiptsAtOnce = 16

// source is a subscription of either kind.
type source interface {
	// open finds the subscription, or creates it if it may. It comes before the other methods.
	open(ctx context.Context, create bool) error
	// family is that of its topic, or empty if that is not known.
	family() string
	// deadline is how long a message that is handed out may go unacknowledged.
	deadline() time.Duration
	// poll leases up to count messages, each with one lease.
	poll(ctx context.Context, count int, wait time.Duration) ([]Message, error)
	// holdsBackKeys tells that a key's next messages come only once its earlier polls are settled.
	holdsBackKeys() bool

	ack(ctx context.Context, leases []*lease) error
	release(ctx context.Context, leases []*lease) error
	extend(ctx context.Context, leases []*lease, period time.Duration) error
}

// lease is the hold on one arrival. It does not keep the payload alive.
type lease struct {
	// token is Google's ack id, or the receipt of a Pulsar topic's batch, within which id is the message.
	token   string
	id      pulsar.MessageID
	expires time.Time
}

// leased makes count messages with a lease each, in three allocations.
func leased(count int, period time.Duration) []Message {
	messages, leases, pointers := make([]Message, count), make([]lease, count), make([]*lease, count)
	expires := time.Now().Add(period)
	for i := range messages {
		leases[i].expires, pointers[i] = expires, &leases[i]
		messages[i].leases = pointers[i : i+1 : i+1]
	}
	return messages
}

func leasesOf(messages []Message) []*lease {
	leases := make([]*lease, 0, len(messages))
	for i := range messages {
		leases = append(leases, messages[i].leases...)
	}
	return leases
}

func (w *worker) source(name string) (source, error) {
	switch isPulsar := spec.IsPulsar(w.spec.Topic); {
	case isPulsar && w.env.Topics == nil:
		return nil, errNoServer
	case isPulsar:
		topic, err := pulsar.ParseTopic(w.spec.Topic)
		return &pulsarSource{worker: w, topic: topic, name: name}, err
	case w.env.Google == nil:
		return nil, errNoGoogle
	}
	subscription, err := w.env.Google.Subscription(w.spec.Project, name)
	return &googleSource{worker: w, subscription: subscription}, err
}

// deadlineOr gives the spec's message deadline if it sets one, and else the subscription's.
func (w *worker) deadlineOr(subscriptions time.Duration) time.Duration {
	if deadline, set := w.spec.MessageDeadline(); set && deadline > 0 {
		return deadline
	}
	return subscriptions
}

// subscriptionDeadline is for a subscription that is created, or whose own deadline is not known.
func (w *worker) subscriptionDeadline() time.Duration {
	return max(w.spec.SubscriptionDeadline(), native.MinDeadline)
}

type pulsarSource struct {
	*worker
	topic pulsar.Topic
	name  string
}

func (s *pulsarSource) open(ctx context.Context, create bool) error {
	if !create {
		return s.env.Topics.Exists(ctx, s.topic, s.name)
	}
	// Subscribing would create a missing topic.
	if err := s.env.Topics.Exists(ctx, s.topic, ""); err != nil {
		return err
	}
	return s.env.Topics.EnsureSubscription(ctx, s.topic, topics.Subscription{Name: s.name, From: pulsar.Latest})
}

func (s *pulsarSource) family() string { return familyOf(s.topic) }

// deadline comes from the spec alone: a Pulsar subscription has none.
func (s *pulsarSource) deadline() time.Duration { return s.deadlineOr(s.subscriptionDeadline()) }

func (s *pulsarSource) holdsBackKeys() bool { return false }

func (s *pulsarSource) poll(ctx context.Context, count int, wait time.Duration) ([]Message, error) {
	batch, err := s.env.Topics.Receive(ctx, s.topic, s.name, pulsar.ReceiveRequest{
		Client: s.env.Client, Partition: pulsar.NoPartition, Max: count, Wait: wait, Deadline: s.deadline(),
	})
	messages := leased(len(batch.Deliveries), s.deadline())
	for i, d := range batch.Deliveries {
		m := &messages[i]
		m.Message, m.ID, m.PublishTime, m.Redeliveries = d.Message, d.ID().String(), d.PublishTime, d.Redeliveries
		m.leases[0].token, m.leases[0].id = batch.Receipt, d.ID()
	}
	return messages, err
}

func (s *pulsarSource) ack(ctx context.Context, leases []*lease) error {
	return byReceipt(leases, func(claim pulsar.Selection) error { return s.env.Topics.Commit(ctx, s.topic, s.name, claim) })
}

func (s *pulsarSource) release(ctx context.Context, leases []*lease) error {
	return byReceipt(leases, func(claim pulsar.Selection) error { return s.env.Topics.Rollback(ctx, s.topic, s.name, claim) })
}

func (s *pulsarSource) extend(ctx context.Context, leases []*lease, period time.Duration) error {
	return byReceipt(leases, func(claim pulsar.Selection) error { return s.env.Topics.Extend(ctx, s.topic, s.name, claim, period) })
}

func byReceipt(leases []*lease, act func(pulsar.Selection) error) error {
	claims := map[string][]pulsar.MessageID{}
	for _, l := range leases {
		claims[l.token] = append(claims[l.token], l.id)
	}
	var calls errgroup.Group
	calls.SetLimit(receiptsAtOnce)
	for receipt, ids := range claims {
		calls.Go(func() error {
			return safely(func() error { return act(pulsar.Selection{Receipt: receipt, IDs: ids}) })
		})
	}
	return calls.Wait()
}
