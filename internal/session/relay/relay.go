// Package relay acts on any topic from any replica: here if this one owns it or can, else through its owner.
// It is for work that starts inside the server. A caller's own request is simply passed on. It checks no rights.
package relay

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/pulsub/pulsub/internal/admin/topics"
	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/broker/dispatch"
	"github.com/pulsub/pulsub/internal/broker/owner"
	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/session/client"
	"github.com/pulsub/pulsub/store"
)

// Relay is safe for concurrent use.
type Relay struct {
	owner  *owner.Owner
	topics *topics.Service
	peers  *client.Client
}

// New makes a relay. peers is the client of a peer.Network.
func New(o *owner.Owner, t *topics.Service, peers *http.Client) *Relay {
	return &Relay{owner: o, topics: t, peers: client.Over(peers)}
}

// passingFaults are failures of something that pulsub depends on.
var passingFaults = []error{
	store.ErrUnavailable, store.ErrFenced, store.ErrIntentLost,
	backend.ErrUnavailable, backend.ErrNotFound, backend.ErrRefused,
	context.Canceled, context.DeadlineExceeded,
}

// Retryable tells a fault from a refusal: the same call may work later.
func Retryable(err error) bool {
	if refusal, ok := errors.AsType[*pulsar.Error](err); ok {
		return refusal.Kind == pulsar.Unavailable
	}
	for _, fault := range passingFaults {
		if errors.Is(err, fault) {
			return true
		}
	}
	return false
}

// orAtOwner returns the outcome of a local call, or if that names another owner, of the same call there.
func (r *Relay) orAtOwner(ctx context.Context, local error, remote func(context.Context, *client.Client) error) error {
	elsewhere, ok := errors.AsType[*owner.ElsewhereError](local)
	if !ok {
		return local
	}
	alive, stop := r.owner.WhileAlive(ctx, elsewhere.URL)
	defer stop()
	err := remote(auth.Delegate(alive), r.peers.At(elsewhere.URL))
	if Retryable(err) {
		elsewhere.Forget()
	}
	if err != nil && alive.Err() != nil && ctx.Err() == nil {
		return pulsar.Refuse(pulsar.Unavailable, "The replica that owned the topic has stopped answering")
	}
	return err
}

// Publish blocks until the messages are durable. Those of one call are stored in order.
func (r *Relay) Publish(ctx context.Context, p *owner.Publication) ([]owner.Result, error) {
	results, err := r.owner.Publish(ctx, p)
	err = r.orAtOwner(ctx, err, func(ctx context.Context, peer *client.Client) (err error) {
		results, err = peer.Publish(ctx, p)
		return err
	})
	return results, err
}

// Receive hands out a batch. Max is at most 10,000, and Wait and Deadline at most owner.MaxDeadline.
func (r *Relay) Receive(ctx context.Context, topic pulsar.Topic, subscription string, request dispatch.Request) (dispatch.Batch, error) {
	batch, err := r.owner.Receive(ctx, topic, subscription, request)
	err = r.orAtOwner(ctx, err, func(ctx context.Context, peer *client.Client) (err error) {
		batch, err = peer.Receive(ctx, topic, subscription, request)
		return err
	})
	return batch, err
}

// Commit acknowledges messages of a batch, durably.
func (r *Relay) Commit(ctx context.Context, topic pulsar.Topic, subscription string, claim dispatch.Claim) error {
	return r.orAtOwner(ctx, r.owner.Commit(ctx, topic, subscription, claim), func(ctx context.Context, peer *client.Client) error {
		return peer.Commit(ctx, topic, subscription, claim)
	})
}

// Rollback gives messages of a batch back.
func (r *Relay) Rollback(ctx context.Context, topic pulsar.Topic, subscription string, claim dispatch.Claim) error {
	return r.orAtOwner(ctx, r.owner.Rollback(ctx, topic, subscription, claim), func(ctx context.Context, peer *client.Client) error {
		return peer.Rollback(ctx, topic, subscription, claim)
	})
}

// Extend moves the deadline of messages of a batch.
func (r *Relay) Extend(ctx context.Context, topic pulsar.Topic, subscription string, claim dispatch.Claim, period time.Duration) error {
	return r.orAtOwner(ctx, r.owner.Extend(ctx, topic, subscription, claim, period), func(ctx context.Context, peer *client.Client) error {
		return peer.Extend(ctx, topic, subscription, claim, period)
	})
}

// Exists is nil, or the refusal that says what is missing. An empty subscription asks for the topic alone.
func (r *Relay) Exists(ctx context.Context, topic pulsar.Topic, subscription string) error {
	target, err := r.owner.Catalog.Resolve(ctx, topic)
	if err != nil || subscription == "" {
		return err
	}
	return target.CheckSubscription(subscription)
}

// EnsureSubscription creates a subscription, and if need be its topic, unless it exists.
func (r *Relay) EnsureSubscription(ctx context.Context, topic pulsar.Topic, wanted topics.Subscription) error {
	_, err := r.topics.Subscribe(ctx, topic, wanted)
	if err == nil {
		auth.AuditAction(ctx, r.owner.Logger, "create subscription", topic, wanted.Name)
	}
	return r.orAtOwner(ctx, pulsar.Unless(pulsar.ErrSubscriptionExists, err), func(ctx context.Context, peer *client.Client) error {
		return peer.EnsureSubscription(auth.DelegateChange(ctx), topic, wanted)
	})
}
