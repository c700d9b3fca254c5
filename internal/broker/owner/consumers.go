package owner

import (
	"context"
	"time"

	"github.com/pulsub/pulsub/internal/broker/dispatch"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// Subscription gives a managed subscription. It fails with dispatch.ErrGone if that has just been deleted.
func (t *Topic) Subscription(name string) (*dispatch.Subscription, error) {
	v := t.view.Load()
	if v.direct[name] != nil {
		return nil, pulsar.ReadDirectly(name)
	}
	if s := v.subscriptions[name]; s != nil {
		return s, nil
	}
	return nil, dispatch.ErrGone
}

// Subscribe connects a consumer. A busy Exclusive subscription, or one whose consumers are of another type, is a Conflict.
func (t *Topic) Subscribe(s *dispatch.Subscription, partition int, options dispatch.Options) (*dispatch.Consumer, error) {
	t.admitting.Lock()
	defer t.admitting.Unlock()
	if err := t.checkRoomForConsumer(partition, s, options.Client); err != nil {
		return nil, err
	}
	return s.Subscribe(partition, options)
}

// Receive hands messages to a consumer that is not connected.
func (t *Topic) Receive(ctx context.Context, s *dispatch.Subscription, request pulsar.ReceiveRequest) (pulsar.Received, error) {
	until := time.Now().Add(request.Wait)
	if t.handover.leaving.Load() {
		return pulsar.Received{}, dispatch.ErrGone
	}
	if err := t.checkRoomForConsumer(request.Partition, s, request.Client); err != nil {
		return pulsar.Received{}, err
	}
	if !s.IsStreaming() {
		_, _ = t.RefreshEnds(ctx, request.Partition) // It only lets a receive with a short wait know that there is a backlog.
	}
	request.Wait = time.Until(until)
	return s.Receive(ctx, &request)
}
