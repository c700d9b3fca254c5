package owner

import (
	"context"
	"errors"

	"github.com/pulsub/pulsub/internal/broker/dispatch"
	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/store"
)

// OnlyAtBackend counts the unacknowledged messages before an offset that go if a subscription's resource is deleted.
func (t *Topic) OnlyAtBackend(subscription store.Resource, before int64) int64 {
	v := t.view.Load()
	if s := v.direct[subscription.Subscription][subscription.Partition]; s != nil {
		return s.BacklogBefore(before)
	}
	return v.subscriptions[subscription.Subscription].OnlyAtBackend(subscription.Partition, before)
}

// Discard gives up the messages before an offset, because the backend's topic has been replaced by one that starts
// there. They count as expired, but for the parked ones, which stay.
func (t *Topic) Discard(ctx context.Context, log *ledger.Log, before int64) error {
	return t.Exclusively(ctx, func() error {
		start, _, err := log.At(ctx, before)
		if err == nil {
			err = log.Trim(ctx, start)
		}
		if err != nil {
			return err
		}
		v := t.view.Load()
		var errs []error
		for _, s := range v.subscriptions {
			_, err := s.Advance(ctx, dispatch.Expired, dispatch.Target{Partition: log.Index, Offset: start.Offset})
			errs = append(errs, err)
		}
		for _, s := range v.directIn(log.Index) {
			errs = append(errs, s.Restart(start))
		}
		return errors.Join(errs...)
	})
}

// restateRetention is for a topic of the backend that may have been made again by hand.
func (t *Topic) restateRetention(ctx context.Context, resource string) error {
	for _, p := range t.view.Load().partitions {
		if p.meta.Resource == resource {
			return p.log.RestateRetention(ctx)
		}
	}
	return nil
}
