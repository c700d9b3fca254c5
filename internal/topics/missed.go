package topics

import (
	"context"

	"github.com/pulsub/pulsub/internal/catalog"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// CreateMissedPartitions brings back the partitions that were deleted on their own, with the subscriptions of the others.
func (s *Service) CreateMissedPartitions(ctx context.Context, name pulsar.Topic) (Outcome, error) {
	return s.run(ctx, name, func(_ context.Context, target catalog.Target) (*change, error) {
		if !target.IsPartitioned() {
			return nil, pulsar.NoPartitionsToCreate(name)
		}
		c := &change{topic: target.Topic, partitions: missingPartitions(target.Topic, target.Topic.Count)}
		if !c.adds() {
			return nil, nil //nolint:nilnil // Nothing to do.
		}
		copied := map[string]bool{}
		for _, partition := range target.Partitions {
			for _, model := range partition.Subscriptions {
				if copied[model.Name] {
					continue
				}
				copied[model.Name] = true
				for _, index := range c.partitions {
					c.subscribe(index, Subscription{Name: model.Name, From: pulsar.Earliest, Properties: model.Properties, NonDurable: model.NonDurable})
				}
			}
		}
		return c, c.checkSize()
	})
}
