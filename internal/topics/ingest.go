package topics

import (
	"context"
	"errors"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/catalog"
	"github.com/pulsub/pulsub/internal/policy"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// ingestRetention is how long an operator has to repair a lost ingest subscription. What waits in
// the subscription itself is kept for 31 days.
const ingestRetention = 24 * time.Hour

var (
	ingestTopicRole        = role{partition: store.IngestPartition}
	ingestSubscriptionRole = role{partition: store.IngestPartition, subscription: store.IngestSubscription}

	errIngestFlips = errors.New("the change of properties needs resources made or removed")
)

// EditProperties has edit alter a copy of a topic's properties, and stores that. Switching ingest on or
// off is a change like a create or a delete, and commits with the properties.
func (s *Service) EditProperties(ctx context.Context, name pulsar.Topic, edit func(map[string]string)) error {
	err := s.editWhole(ctx, name, errOnPartition, func(topic *store.Topic) error {
		had := policy.Ingest.IsOn(topic.Properties)
		if err := editProperties(topic, edit); err != nil || had == policy.Ingest.IsOn(topic.Properties) {
			return err
		}
		return errIngestFlips
	})
	if !errors.Is(err, errIngestFlips) {
		return err
	}
	var flips bool
	_, err = s.run(ctx, name, func(_ context.Context, target catalog.Target) (*change, error) {
		if !target.Exists() {
			return nil, target.NotFound()
		}
		edited := *target.Topic
		err := editProperties(&edited, edit)
		wanted := policy.Ingest.IsOn(edited.Properties)
		if flips = wanted != policy.Ingest.IsOn(target.Topic.Properties); err != nil || !flips {
			return nil, err
		}
		return &change{topic: target.Topic, addIngest: wanted, removeIngest: !wanted, edit: edit}, nil
	})
	if err == nil && !flips {
		return s.EditProperties(ctx, name, edit) // Another request has switched it meanwhile.
	}
	return err
}

func (r resourceIDs) ingest() store.Ingest {
	return store.Ingest{Topic: r.planned[ingestTopicRole], Subscription: r.planned[ingestSubscriptionRole]}
}

func makeIngest(ctx context.Context, reached backend.Backend, ingest store.Ingest) error {
	if err := reached.CreateTopic(ctx, ingest.Topic, ingestRetention); err != nil {
		return err
	}
	return reached.CreateSubscription(ctx, ingest.Topic, ingest.Subscription)
}

// commitIngest edits the properties as they are now: other edits do not wait for a change.
func (s *Service) commitIngest(tx *store.Tx, c *change, topicID int64, ingest store.Ingest) error {
	tx.TopicSetIngest(topicID, ingest)
	if c.edit == nil {
		return nil
	}
	current := s.Catalog.TopicByID(topicID)
	if current == nil {
		return store.ErrTopicChanged
	}
	edited := *current
	if err := editProperties(&edited, c.edit); err != nil {
		return err
	}
	tx.TopicSetSettings(&edited)
	return nil
}
