package session

import (
	"context"
	"time"

	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/control/client"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// Relay makes Service's single calls on any topic: here if this replica owns it or can, else at its owner. It checks no rights.
type Relay struct{ here *Service }

// Relay is for work that starts inside the server.
func (s *Service) Relay() Relay { return Relay{here: s} }

// calls are what this replica's Service and a client of another replica have in common.
type calls interface {
	Publish(context.Context, *pulsar.Publication) ([]pulsar.SendResult, error)
	Receive(context.Context, pulsar.Topic, string, pulsar.ReceiveRequest) (pulsar.Received, error)
	Commit(context.Context, pulsar.Topic, string, pulsar.Selection) error
	Rollback(context.Context, pulsar.Topic, string, pulsar.Selection) error
	Extend(context.Context, pulsar.Topic, string, pulsar.Selection, time.Duration) error
	Attend(ctx context.Context, topic pulsar.Topic, subscription string, who pulsar.Client, admitted func()) error
}

func (r Relay) atOwner(ctx context.Context, call func(context.Context, calls) error) error {
	return r.here.config.Owners.Call(ctx, func() error { return call(ctx, r.here) },
		func(ctx context.Context, owner *client.Client) error { return call(ctx, owner) })
}

// Publish is Service.Publish at the owner.
func (r Relay) Publish(ctx context.Context, p *pulsar.Publication) (results []pulsar.SendResult, err error) {
	err = r.atOwner(ctx, func(ctx context.Context, owner calls) (err error) {
		results, err = owner.Publish(ctx, p)
		return err
	})
	return results, err
}

// Receive is Service.Receive at the owner. Max is at most 10,000, and Wait and Deadline at most pulsar.MaxDeadline.
func (r Relay) Receive(ctx context.Context, topic pulsar.Topic, subscription string, request pulsar.ReceiveRequest) (received pulsar.Received, err error) {
	err = r.atOwner(ctx, func(ctx context.Context, owner calls) (err error) {
		received, err = owner.Receive(ctx, topic, subscription, request)
		return err
	})
	return received, err
}

// Commit is Service.Commit at the owner.
func (r Relay) Commit(ctx context.Context, topic pulsar.Topic, subscription string, selection pulsar.Selection) error {
	return r.atOwner(ctx, func(ctx context.Context, owner calls) error { return owner.Commit(ctx, topic, subscription, selection) })
}

// Rollback is Service.Rollback at the owner.
func (r Relay) Rollback(ctx context.Context, topic pulsar.Topic, subscription string, selection pulsar.Selection) error {
	return r.atOwner(ctx, func(ctx context.Context, owner calls) error {
		return owner.Rollback(ctx, topic, subscription, selection)
	})
}

// Extend is Service.Extend at the owner.
func (r Relay) Extend(ctx context.Context, topic pulsar.Topic, subscription string, selection pulsar.Selection, period time.Duration) error {
	return r.atOwner(ctx, func(ctx context.Context, owner calls) error {
		return owner.Extend(ctx, topic, subscription, selection, period)
	})
}

// Exists is Service.Exists.
func (r Relay) Exists(ctx context.Context, topic pulsar.Topic, subscription string) error {
	return r.here.Exists(ctx, topic, subscription)
}

// AutoCreateTopic is Service.AutoCreateTopic at the owner.
func (r Relay) AutoCreateTopic(ctx context.Context, topic pulsar.Topic) error {
	return r.here.config.Owners.Call(ctx, func() error { return r.here.AutoCreateTopic(ctx, topic) }, func(ctx context.Context, owner *client.Client) error {
		return owner.AutoCreateTopic(auth.DelegateChange(ctx), topic)
	})
}

// EnsureSubscription creates a subscription, and if need be its topic, unless it exists.
func (r Relay) EnsureSubscription(ctx context.Context, topic pulsar.Topic, wanted pulsar.NewSubscription) error {
	config := r.here.config
	return config.Owners.Call(ctx, func() error {
		_, err := config.Topics.Subscribe(ctx, topic, wanted)
		if err == nil {
			auth.AuditAction(ctx, config.Logger, "create subscription", topic, wanted.Name)
		}
		return pulsar.Unless(pulsar.ErrSubscriptionExists, err)
	}, func(ctx context.Context, owner *client.Client) error {
		return owner.EnsureSubscription(auth.DelegateChange(ctx), topic, wanted)
	})
}
