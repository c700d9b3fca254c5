package topics

import (
	"context"
	"errors"
	"time"

	"github.com/googleapis/gax-go/v2"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/control/replica"
	"github.com/pulsub/pulsub/store"
)

const (
	// followPause keeps a replica's looks at Lite within a tenth of its quota, whatever the number of topics.
	followPause = time.Second
	// followRounds is how many rounds of the reconciler pass between two looks at one topic.
	followRounds = 6
)

// followLite takes up the partitions and the capacity that topics were given at Lite, behind pulsub's back or by
// a grow whose reply was lost. Lite's own publishers use a new partition whether pulsub knows of it or not.
func (s *Service) followLite(ctx context.Context) {
	for gax.Sleep(ctx, followRounds*s.config.ReconcileEvery) == nil {
		for _, topic := range s.config.Catalog.Topics() {
			if !s.follows(ctx, topic) {
				continue
			}
			err := s.follow(ctx, topic)
			if err != nil && !replica.IsElsewhere(err) && ctx.Err() == nil {
				s.config.Logger.Warn("following a topic's changes at Lite failed; it is tried again", "topic", topic.Name.String(), "error", err)
			}
			if gax.Sleep(ctx, followPause) != nil {
				return
			}
		}
	}
}

// follows picks the topics that this replica owns, and the adopted ones that none does.
func (s *Service) follows(ctx context.Context, topic *store.Topic) bool {
	if !topic.Placement.IsLite() || len(topic.MissingResources()) > 0 {
		return false
	}
	if held := s.config.Owner.Holds(topic.ID); held || !topic.Placement.Adopted {
		return held
	}
	_, err := s.config.Owner.IfLoaded(ctx, topic)
	return err == nil
}

func (s *Service) follow(ctx context.Context, topic *store.Topic) error {
	unlock, free := s.changing.TryLock(topic.Name)
	if !free {
		return nil
	}
	described, err := s.recordCapacity(ctx, topic)
	unlock()
	switch {
	case errors.Is(err, backend.ErrNotFound):
		return s.config.Owner.Auditor().Suspect(ctx, topic, func(string) bool { return true })
	case err != nil || described.Partitions <= max(topic.Count, 1):
		return err
	case topic.Count == 0 || described.Partitions > s.config.MaxPartitions:
		s.config.Logger.Warn("Lite has partitions that pulsub does not read: the topic is not partitioned, or they exceed --max-partitions",
			"topic", topic.Name.String(), "partitions", described.Partitions)
		return nil
	}
	_, err = s.run(ctx, topic.Name, func(_ context.Context, target catalog.Target) (*change, error) {
		if target.Topic == nil || target.Topic.Placement != topic.Placement || target.Topic.Count >= described.Partitions {
			return nil, nil //nolint:nilnil // Nothing to do.
		}
		s.config.Logger.Info("following a grow that was made at Lite", "topic", topic.Name.String(), "partitions", described.Partitions)
		return planGrow(target.Topic, described.Partitions)
	})
	return err
}
