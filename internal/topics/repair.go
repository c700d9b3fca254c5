package topics

import (
	"context"
	"slices"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/catalog"
	"github.com/pulsub/pulsub/internal/ingest"
	"github.com/pulsub/pulsub/internal/owner"
	"github.com/pulsub/pulsub/store"
)

// repair makes resources again under their own ids, which Google's clients are configured with. It needs no
// intent: the catalog names them throughout, and has them as missing until the last step, so it can be repeated.
func (s *Service) repair(ctx context.Context, topic *store.Topic) (restored bool, err error) {
	if _, err := s.Owner.Load(ctx, topic); err != nil {
		return false, err
	}
	topic, lost, err := s.survey(ctx, topic)
	if err != nil || len(topic.MissingResources()) == 0 {
		return false, err
	}
	if topic, err = s.spareIngestBacklog(ctx, topic, lost); err != nil {
		return false, err
	}
	r := repair{service: s, topic: topic, lost: lost}
	if r.owned, err = s.Owner.Load(ctx, topic); err != nil {
		return false, err
	}
	if r.reached, err = s.Backends.At(topic.Placement); err != nil {
		return false, err
	}
	if topic.Placement.IsLite() {
		return true, s.repairWholes(ctx, r)
	}
	isSubscription := func(resource store.Resource) bool { return resource.Subscription != "" }
	if err := inParallel(ctx, slices.DeleteFunc(topic.MissingResources(), isSubscription), r.restoreTopic); err != nil {
		return false, err
	}
	isTopic := func(resource store.Resource) bool { return !isSubscription(resource) }
	if err := inParallel(ctx, slices.DeleteFunc(topic.MissingResources(), isTopic), r.restoreSubscription); err != nil {
		return false, err
	}
	s.Logger.Info("restored missing resources", "topic", topic.Name.String(), "resources", len(topic.MissingResources()))
	return true, s.Catalog.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		tx.TopicSetMissing(topic.ID, nil)
		return tx.Fence(ctx, r.owned.Lease)
	})
}

// survey records what is lost, and gives the topic as it is then. A lost topic takes its subscriptions with it.
func (s *Service) survey(ctx context.Context, topic *store.Topic) (*store.Topic, map[string]bool, error) {
	auditor, resources := s.Owner.Auditor(), topic.Resources()
	lost, err := auditor.Lost(ctx, topic, resources)
	if err != nil {
		return nil, nil, err
	}
	for _, resource := range resources {
		if whole, _ := backend.WholeOf(resource.ID); resource.Subscription == "" && lost[resource.ID] {
			lost[whole] = true
		}
		if lost[topicOf(topic, resource)] {
			lost[resource.ID] = true
		}
	}
	if err := auditor.Record(ctx, topic, lost); err != nil {
		return nil, nil, err
	}
	topic, err = s.reread(ctx, topic)
	return topic, lost, err
}

func (s *Service) reread(ctx context.Context, topic *store.Topic) (*store.Topic, error) {
	if err := s.Catalog.Sync(ctx); err != nil {
		return nil, err
	}
	if topic = s.Catalog.TopicByID(topic.ID); topic == nil {
		return nil, store.ErrTopicChanged
	}
	return topic, nil
}

// topicOf gives the id of the backend's topic that a resource is, or reads.
func topicOf(topic *store.Topic, resource store.Resource) string {
	if resource.Partition == store.IngestPartition {
		return topic.Backing.Ingest.Topic
	}
	if resource.Partition == store.ReaderPartition {
		return topic.Placement.Whole
	}
	return catalog.PartitionOf(topic, resource.Partition).Resource
}

// repair is one attempt. A resource that is recorded as missing and is not lost was made by an earlier one.
type repair struct {
	service *Service
	topic   *store.Topic
	lost    map[string]bool
	owned   *owner.Topic
	reached backend.Backend
}

func (r repair) restoreTopic(ctx context.Context, resource store.Resource) error {
	if !r.lost[resource.ID] {
		return nil // It may have new messages by now.
	}
	if resource.Partition == store.IngestPartition {
		return originAgain(r.topic, resource).On(r.reached).CreateTopic(ctx, resource.ID, ingest.Retention)
	}
	if err := r.owned.Discard(ctx, resource.Partition); err != nil {
		return err
	}
	log := r.owned.Log(resource.Partition)
	if log == nil {
		return store.ErrTopicChanged
	}
	return originAgain(r.topic, resource).On(r.reached).CreateTopic(ctx, resource.ID, log.Period())
}

func (r repair) restoreSubscription(ctx context.Context, resource store.Resource) error {
	if r.lost[resource.ID] {
		// One that has outlived its topic still holds the name, and never attaches again.
		if err := r.reached.DeleteSubscription(ctx, resource.ID); err != nil {
			return err
		}
	}
	if err := originAgain(r.topic, resource).On(r.reached).CreateSubscription(ctx, topicOf(r.topic, resource), resource.ID); err != nil {
		return err
	}
	if resource.Partition == store.IngestPartition {
		return r.service.rewindIngest(ctx, r.reached, r.topic)
	}
	return r.owned.Rewind(ctx, resource)
}
