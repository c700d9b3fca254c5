package topics

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// On Lite one topic holds all partitions, and one subscription reads them all. The catalog names parts of those
// wholes. Intents and tombstones name only the wholes that a change makes or frees, so undoing a failed grow
// removes nothing: it leaves Lite, which cannot shrink, with more partitions than the catalog.

// maxLiteSubscriptions is Lite's limit for a topic, less the private reader.
const maxLiteSubscriptions = 999

var (
	readerRole = role{partition: store.ReaderPartition, subscription: store.ReaderSubscription}

	errWholeLost = pulsar.Refuse(pulsar.Unavailable,
		"The topic on Pub/Sub Lite was removed behind pulsub's back: POST this topic's createMissedPartitions, or delete it")
)

type wholes struct{}

type wholesAddition struct {
	*change
	service *Service
	// described is read only if the change adds partitions. It has none for a topic that is yet to be made.
	described backend.Description
	// existing are the ids of the whole subscriptions, by their Pulsar names.
	existing map[string]string
}

func (wholes) prepare(ctx context.Context, s *Service, c *change) (addition, error) {
	adding := &wholesAddition{change: c, service: s, existing: map[string]string{}}
	return adding, adding.survey(ctx, s)
}

// survey makes two admin calls at most.
func (c *wholesAddition) survey(ctx context.Context, s *Service) error {
	for _, resource := range c.topic.Wholes() {
		if resource.Subscription != "" && resource.Partition != store.ReaderPartition {
			c.existing[resource.Subscription] = resource.ID
		}
	}
	names := map[string]bool{}
	for _, sub := range c.subscriptions {
		if sub.adopted != "" {
			c.existing[sub.Name] = sub.adopted
		} else if c.existing[sub.Name] == "" {
			names[sub.Name] = true
		}
	}
	switch {
	case len(names)+len(c.existing) > maxLiteSubscriptions:
		return pulsar.Refuse(pulsar.Precondition, "A topic on Pub/Sub Lite can have %d subscriptions, beside the one that pulsub reads it by", maxLiteSubscriptions)
	case c.topic.Placement.Whole == "":
		c.described.Capacity = backend.DefaultCapacity
		return s.checkHasLite(ctx, c.topic.Placement)
	case len(c.partitions) == 0:
		return nil
	}
	reached, err := s.config.Backends.At(c.topic.Placement)
	if err != nil {
		return err
	}
	// Growing a topic that is lost would make an empty one, whose offsets start again. Describe alone may be a second old.
	if err = reached.CheckTopic(ctx, c.topic.Placement.Whole); err == nil {
		c.described, err = reached.Offsets().Describe(ctx, c.topic.Placement.Whole)
		c.retention = c.described.Retention
	}
	if errors.Is(err, backend.ErrNotFound) {
		return errWholeLost
	}
	return err
}

// checkHasLite comes before the intent: an emulator without Lite would refuse for ever to remove what that names.
func (s *Service) checkHasLite(ctx context.Context, place store.Placement) error {
	if !place.StandIn {
		return nil
	}
	reached, err := s.config.Backends.At(place)
	if err == nil {
		err = reached.Ping(ctx)
	}
	if errors.Is(err, backend.ErrRefused) {
		return pulsar.Refuse(pulsar.Precondition, "Cluster %s needs Pub/Sub Lite, which the embedded services have and Google's emulator has not: %v", place.Cluster, err)
	}
	return err
}

// wholeTopicRole has the last partition, by which an intent remembers how large it made the topic.
func wholeTopicRole(topic *store.Topic) role { return role{partition: topic.Count - 1} }

// Lite has no labels, so only the size counts: a topic of another will not do, nor will the subscriptions to it.
func (c *wholesAddition) digest() string { return "" }

func (c *wholesAddition) fits(inherited store.Resources) bool {
	return !slices.ContainsFunc(inherited.List, func(r store.Resource) bool {
		return r.Subscription == "" && r.Partition != wholeTopicRole(c.topic).partition
	})
}

func (c *wholesAddition) baseName(r role) string {
	if r == readerRole {
		return c.topic.Name.String() + ".pulsub" // No subscription of the topic has the same id then.
	}
	return c.topic.Name.String()
}

// roles lists the wholes that do not exist yet.
func (c *wholesAddition) roles() (roles []role) {
	if c.topic.Placement.Whole == "" {
		roles = append(roles, wholeTopicRole(c.topic))
	}
	if c.topic.Placement.Reader == "" {
		roles = append(roles, readerRole)
	}
	planned := map[string]bool{}
	for _, sub := range c.subscriptions {
		if c.existing[sub.Name] == "" && !planned[sub.Name] {
			roles, planned[sub.Name] = append(roles, role{pulsar.NoPartition, sub.Name}), true
		}
	}
	return roles
}

func (c *wholesAddition) wholeTopic() string {
	return cmp.Or(c.topic.Placement.Whole, c.ids[wholeTopicRole(c.topic)])
}
func (c *wholesAddition) reader() string { return cmp.Or(c.topic.Placement.Reader, c.ids[readerRole]) }
func (c *wholesAddition) topicID(partition int) string {
	return backend.PartOf(c.wholeTopic(), partition)
}

func (c *wholesAddition) subscriptionID(partition int, name string) string {
	return backend.PartOf(cmp.Or(c.existing[name], c.ids[role{pulsar.NoPartition, name}]), partition)
}

func (c *wholesAddition) insertTopic(ctx context.Context, tx *store.Tx) (int64, error) {
	topic := *c.topic
	topic.Placement.Whole, topic.Placement.Reader = c.wholeTopic(), c.reader()
	// Another request may have adopted it since the plan.
	if err := c.service.checkNotAdopted(topic.Placement); err != nil {
		return 0, err
	}
	id, err := tx.TopicInsert(ctx, &topic)
	tx.TopicSetCapacity(id, c.described.Capacity)
	return id, err
}

// create makes an admin call for the topic and for each new subscription, whatever the number of partitions.
func (c *wholesAddition) create(ctx context.Context, reached backend.Backend) error {
	if len(c.partitions) > 0 {
		if last := max(slices.Max(c.partitions), 0); last >= c.described.Partitions {
			if err := reached.CreateTopic(ctx, c.topicID(last), c.retention); err != nil {
				return err
			}
		}
	}
	made := slices.DeleteFunc(c.roles(), func(r role) bool { return r.subscription == "" })
	err := parallel.StopOnError(ctx, backend.WholesAtOnce, made, func(ctx context.Context, r role) error {
		return reached.CreateSubscription(ctx, c.wholeTopic(), c.ids[r])
	})
	if err == nil {
		err = c.findStarts(ctx, reached.Offsets())
	}
	if err != nil {
		return err
	}
	return parallel.StopOnError(ctx, parallelCalls, c.subscriptions, func(ctx context.Context, sub *subscription) error {
		id := c.subscriptionID(sub.Partition, sub.Name)
		if sub.log != nil {
			return sub.start(ctx, id)
		}
		start := c.starts[sub.Partition]
		if start == 0 {
			return nil
		}
		sub.Mark.Offset = start
		return reached.Offsets().Commit(ctx, id, start)
	})
}

// findStarts has a partition that was deleted on its own begin after its old messages, which Lite cannot drop.
func (c *wholesAddition) findStarts(ctx context.Context, offsets backend.Offsets) error {
	if c.topic.ID == 0 {
		return nil
	}
	for _, index := range c.partitions {
		if index >= c.topic.Count {
			continue
		}
		head, err := offsets.Head(ctx, c.topicID(index), backend.PartOf(c.reader(), index))
		if err != nil {
			return err
		}
		c.starts[index] = head
	}
	return nil
}

// freed lists pulsub's own wholes that are left without a part.
func (wholes) freed(c *change, subscriptions []placedSubscription) []store.Resource {
	if c.removeTopic {
		return c.topic.OwnWholes()
	}
	removed := map[int64]bool{}
	for _, sub := range subscriptions {
		removed[sub.ID] = true
	}
	used := map[string]bool{c.topic.Placement.Whole: true, c.topic.Placement.Reader: true}
	for _, partition := range c.topic.Partitions {
		for _, sub := range partition.Subscriptions {
			if id, _ := backend.WholeOf(sub.Resource); !removed[sub.ID] {
				used[id] = true
			}
		}
	}
	return slices.DeleteFunc(c.topic.OwnWholes(), func(r store.Resource) bool { return used[r.ID] })
}

// checkNotAdopted refuses a Lite topic that has a Pulsar name.
func (s *Service) checkNotAdopted(place store.Placement) error {
	if !place.Adopted {
		return nil
	}
	for _, topic := range s.config.Catalog.Topics() {
		if other := topic.Placement; other.Whole == place.Whole &&
			other.Project == place.Project && other.Location == place.Location && other.StandIn == place.StandIn {
			return pulsar.Refuse(pulsar.Conflict, "The Lite topic %s has been adopted already, as %s", place.Whole, topic.Name)
		}
	}
	return nil
}
