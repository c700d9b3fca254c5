package topics

import (
	"context"

	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// CreateMissedPartitions restores the resources that were removed behind pulsub's back. It then brings back the
// partitions that were deleted on their own, with the subscriptions of the others. As in Pulsar it does not know
// a plain topic, unless that needs repair. Without force it gives up no message that can still be read.
func (s *Service) CreateMissedPartitions(ctx context.Context, name pulsar.Topic, force bool) (Outcome, error) {
	return s.run(ctx, name, func(ctx context.Context, target catalog.Target) (*change, error) {
		if target.Topic == nil || target.Index != pulsar.NoPartition {
			return nil, pulsar.NoPartitionsToCreate(name)
		}
		restored, err := s.repair(target.Topic, force)
		if err != nil {
			return nil, err
		}
		if !target.IsPartitioned() && !restored {
			return nil, pulsar.NoPartitionsToCreate(name)
		}
		topic, err := s.reread(ctx, target.Topic)
		if err != nil {
			return nil, err
		}
		c := &change{topic: topic, partitions: missingPartitions(topic, topic.Count)}
		if !c.adds() {
			return nil, nil //nolint:nilnil // Nothing to do.
		}
		copied := map[string]bool{}
		for _, partition := range topic.Partitions {
			for _, model := range partition.Subscriptions {
				if copied[model.Name] {
					continue
				}
				copied[model.Name] = true
				for _, index := range c.partitions {
					c.subscribe(index, pulsar.NewSubscription{Name: model.Name, From: pulsar.Earliest, Properties: model.Properties, NonDurable: model.NonDurable})
				}
			}
		}
		return c, c.checkSize()
	})
}
