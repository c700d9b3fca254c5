package owner

import (
	"context"
	"time"

	"github.com/pulsub/pulsub/internal/broker/dispatch"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// Receive hands out a batch of a subscription's messages. The request's partition comes from the name.
func (o *Owner) Receive(ctx context.Context, name pulsar.Topic, subscription string, request pulsar.ReceiveRequest) (batch pulsar.Received, err error) {
	until := time.Now().Add(request.Wait)
	err = o.onSubscription(ctx, name, subscription, func(topic *Topic, s *dispatch.Subscription, target catalog.Target) (err error) {
		if topic.door.leaving.Load() {
			return dispatch.ErrGone
		}
		if err := topic.checkRoomForConsumer(target.Index, s, request.Client); err != nil {
			return err
		}
		if topic.isIndexed() && !s.IsStreaming() {
			_, _ = topic.glance(ctx, target.Index) // It only lets a receive with a short wait know that there is a backlog.
		}
		request.Partition, request.Wait = target.Index, time.Until(until)
		batch, err = s.Receive(ctx, &request)
		return err
	})
	return batch, err
}

// Commit acknowledges messages of a batch, durably.
func (o *Owner) Commit(ctx context.Context, name pulsar.Topic, subscription string, claim pulsar.Selection) error {
	return o.onSubscription(ctx, name, subscription, func(_ *Topic, s *dispatch.Subscription, _ catalog.Target) error { return s.Commit(claim) })
}

// Rollback gives messages of a batch back, to be delivered again at once.
func (o *Owner) Rollback(ctx context.Context, name pulsar.Topic, subscription string, claim pulsar.Selection) error {
	return o.onSubscription(ctx, name, subscription, func(_ *Topic, s *dispatch.Subscription, _ catalog.Target) error { return s.Rollback(claim) })
}

// Extend moves the deadline of messages of a batch.
func (o *Owner) Extend(ctx context.Context, name pulsar.Topic, subscription string, claim pulsar.Selection, period time.Duration) error {
	return o.onSubscription(ctx, name, subscription, func(_ *Topic, s *dispatch.Subscription, _ catalog.Target) error { return s.Extend(claim, period) })
}

func (o *Owner) onSubscription(ctx context.Context, name pulsar.Topic, subscription string, act func(*Topic, *dispatch.Subscription, catalog.Target) error) error {
	find := func() (catalog.Target, error) {
		target, err := o.config.Catalog.Resolve(ctx, name)
		if err == nil {
			err = target.CheckSubscription(subscription)
		}
		return target, err
	}
	return o.onTopic(ctx, find, func(topic *Topic, target catalog.Target) error {
		v := topic.view.Load()
		if v.direct[subscription] != nil {
			return pulsar.ReadDirectly(subscription)
		}
		s := v.subscriptions[subscription]
		if s == nil {
			return dispatch.ErrGone
		}
		return act(topic, s, target)
	})
}
