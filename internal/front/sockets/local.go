package sockets

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/pulsub/pulsub/internal/admin/topics"
	"github.com/pulsub/pulsub/internal/broker/dispatch"
	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// local is a source on a topic that this replica owns.
type local struct {
	*dispatch.Consumer
	service      *Service
	topic        pulsar.Topic
	subscription string
	caller       auth.Caller
	// removeAtClose is set for a non-durable subscription, as long as it is known to be the one joined.
	removeAtClose atomic.Bool
}

func (s *Service) openLocal(ctx context.Context, topic pulsar.Topic, spec ConsumerSpec) (source, error) {
	attached, err := s.subscribe(ctx, topic, spec)
	if spec.NonDurable && pulsar.KindOf(err) == pulsar.NotFound {
		attached, err = s.subscribe(ctx, topic, spec) // Its last consumer may have removed it just now.
	}
	if err != nil {
		return nil, err
	}
	l := &local{Consumer: attached, service: s, topic: topic, subscription: spec.Subscription, caller: auth.From(ctx)}
	l.removeAtClose.Store(spec.NonDurable)
	return l, nil
}

func (s *Service) subscribe(ctx context.Context, topic pulsar.Topic, spec ConsumerSpec) (*dispatch.Consumer, error) {
	wanted := topics.Subscription{Name: spec.Subscription, From: pulsar.Latest, NonDurable: spec.NonDurable, Implicit: true}
	if spec.Earliest {
		wanted.From = pulsar.Earliest
	}
	if err := s.Relay.EnsureSubscription(ctx, topic, wanted); err != nil {
		return nil, err
	}
	return despiteLeavers(ctx, func() (*dispatch.Consumer, error) {
		return s.Owner.Subscribe(ctx, topic, spec.Subscription, spec.Options)
	})
}

func (l *local) next(ctx context.Context) ([]delivery, error) {
	batch, err := l.Next(ctx)
	if errors.Is(err, dispatch.ErrGone) {
		l.removeAtClose.Store(false)
		return nil, l.service.whyGone(ctx, l.topic, l.subscription)
	} else if err != nil {
		return nil, err
	}
	deliveries := make([]delivery, len(batch))
	for i, d := range batch {
		deliveries[i] = delivery{Delivery: d, topic: l.topic}
	}
	return deliveries, nil
}

func (l *local) unsubscribe(ctx context.Context) error {
	l.removeAtClose.Store(false)
	l.Consumer.Close()
	// A client may close its socket right after this command, which must not undo it.
	_, err := l.service.Topics.Unsubscribe(context.WithoutCancel(ctx), l.topic, l.subscription, false)
	if err == nil {
		auth.AuditAction(auth.With(ctx, l.caller), l.service.Logger, "delete subscription", l.topic, l.subscription)
	}
	return err
}

func (l *local) Close() {
	if l.Consumer.Close(); l.removeAtClose.Load() {
		// This is refused while others are connected. After a fault the reconciler removes it.
		_ = l.unsubscribe(context.Background())
	}
}
