package topics

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/pulsub/pulsub/internal/broker/owner"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/control/replica"
	"github.com/pulsub/pulsub/store"
)

// RemoveLapsed deletes the inactive topics and expired subscriptions of this replica, as their policies ask.
func (s *Service) RemoveLapsed(ctx context.Context, now time.Time) error {
	var errs []error
	for _, lapse := range s.config.Owner.Lapsed(now) {
		var planned *change
		_, err := s.run(ctx, lapse.Topic, func(ctx context.Context, target catalog.Target) (_ *change, err error) {
			planned, err = s.planLapse(ctx, target, lapse, now)
			return planned, err
		})
		if err == nil && planned != nil {
			s.config.Logger.Info("deleted for want of use, as the policy asks", "topic", lapse.Topic.String(), "subscription", lapse.Subscription)
		}
		if !replica.IsElsewhere(err) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// planLapse looks again, now that no other change of the topic can run.
func (s *Service) planLapse(ctx context.Context, target catalog.Target, lapse owner.Lapse, now time.Time) (*change, error) {
	if target.Topic == nil {
		return nil, nil //nolint:nilnil // Nothing to do.
	}
	owned, err := s.config.Owner.IfLoaded(ctx, target.Topic)
	if owned == nil || err != nil {
		return nil, err
	}
	// Counted before the check, so that a message that is acknowledged after it saves the topic.
	var messages int64
	for _, partition := range target.Partitions {
		if log := owned.Log(partition.Index); log != nil {
			messages += log.End().Offset
		}
	}
	if !slices.Contains(owned.Lapsed(now), lapse) {
		return nil, nil //nolint:nilnil // Nothing to do.
	}
	// A restored database does not know what has been in use since its backup, and clients may be kept away until all is recovered.
	if recovered, err := s.config.Store.RecoveredBy(ctx, now.Add(-store.PolicyPause)); !recovered {
		return nil, err
	}
	if lapse.Subscription == "" {
		return &change{topic: target.Topic, removeTopic: true, removePartitions: target.Partitions, onlyAtMessages: &messages}, nil
	}
	c := &change{topic: target.Topic}
	for _, partition := range target.Partitions {
		if found := catalog.SubscriptionOf(partition, lapse.Subscription); found != nil {
			c.removeSubscriptions = append(c.removeSubscriptions, placedSubscription{partition.Index, found})
		}
	}
	return c, nil
}
