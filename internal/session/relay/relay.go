// Package relay acts on any topic from any replica: here if this one owns it or can, else through its owner.
// It is for work that starts inside the server. A caller's own request is simply passed on. It checks no rights.
package relay

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/pulsub/pulsub/internal/admin/topics"
	"github.com/pulsub/pulsub/internal/broker/owner"
	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/control/directory"
	"github.com/pulsub/pulsub/internal/control/replica"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/session/client"
)

// Relay is safe for concurrent use.
type Relay struct {
	config Config
	peers  *client.Client
}

// Config is what a Relay needs.
type Config struct {
	Catalog   *catalog.Catalog
	Directory *directory.Directory
	Replica   *replica.Replica
	Owner     *owner.Owner
	Topics    *topics.Service
	// Peers is the client of a peer.Network.
	Peers  *http.Client
	Logger *slog.Logger
}

// New makes a relay.
func New(config Config) *Relay { return &Relay{config: config, peers: client.Over(config.Peers)} }

// orAtOwner returns the outcome of a local call, or if that names another owner, of the same call there.
func (r *Relay) orAtOwner(ctx context.Context, local error, remote func(context.Context, *client.Client) error) error {
	return r.config.Replica.AtOwner(ctx, func() error { return local }, func(ctx context.Context, url string) error {
		return remote(auth.Delegate(ctx), r.peers.At(url))
	})
}

// Publish blocks until the messages are durable. Those of one call are stored in order.
func (r *Relay) Publish(ctx context.Context, p *pulsar.Publication) ([]pulsar.SendResult, error) {
	results, err := r.config.Owner.Publish(ctx, p)
	err = r.orAtOwner(ctx, err, func(ctx context.Context, peer *client.Client) (err error) {
		results, err = peer.Publish(ctx, p)
		return err
	})
	return results, err
}

// Receive hands out a batch. Max is at most 10,000, and Wait and Deadline at most pulsar.MaxDeadline.
func (r *Relay) Receive(ctx context.Context, topic pulsar.Topic, subscription string, request pulsar.ReceiveRequest) (pulsar.Received, error) {
	batch, err := r.config.Owner.Receive(ctx, topic, subscription, request)
	err = r.orAtOwner(ctx, err, func(ctx context.Context, peer *client.Client) (err error) {
		batch, err = peer.Receive(ctx, topic, subscription, request)
		return err
	})
	return batch, err
}

// Commit acknowledges messages of a batch, durably.
func (r *Relay) Commit(ctx context.Context, topic pulsar.Topic, subscription string, claim pulsar.Selection) error {
	return r.orAtOwner(ctx, r.config.Owner.Commit(ctx, topic, subscription, claim), func(ctx context.Context, peer *client.Client) error {
		return peer.Commit(ctx, topic, subscription, claim)
	})
}

// Rollback gives messages of a batch back.
func (r *Relay) Rollback(ctx context.Context, topic pulsar.Topic, subscription string, claim pulsar.Selection) error {
	return r.orAtOwner(ctx, r.config.Owner.Rollback(ctx, topic, subscription, claim), func(ctx context.Context, peer *client.Client) error {
		return peer.Rollback(ctx, topic, subscription, claim)
	})
}

// Extend moves the deadline of messages of a batch.
func (r *Relay) Extend(ctx context.Context, topic pulsar.Topic, subscription string, claim pulsar.Selection, period time.Duration) error {
	return r.orAtOwner(ctx, r.config.Owner.Extend(ctx, topic, subscription, claim, period), func(ctx context.Context, peer *client.Client) error {
		return peer.Extend(ctx, topic, subscription, claim, period)
	})
}

// Exists is nil, or the refusal that says what is missing. An empty subscription asks for the topic alone.
func (r *Relay) Exists(ctx context.Context, topic pulsar.Topic, subscription string) error {
	target, err := r.config.Catalog.Resolve(ctx, topic)
	if err != nil || subscription == "" {
		return err
	}
	return target.CheckSubscription(subscription)
}

// EnsureSubscription creates a subscription, and if need be its topic, unless it exists.
func (r *Relay) EnsureSubscription(ctx context.Context, topic pulsar.Topic, wanted topics.Subscription) error {
	_, err := r.config.Topics.Subscribe(ctx, topic, wanted)
	if err == nil {
		auth.AuditAction(ctx, r.config.Logger, "create subscription", topic, wanted.Name)
	}
	return r.orAtOwner(ctx, pulsar.Unless(pulsar.ErrSubscriptionExists, err), func(ctx context.Context, peer *client.Client) error {
		return peer.EnsureSubscription(auth.DelegateChange(ctx), topic, wanted)
	})
}
