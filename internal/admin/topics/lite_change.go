package topics

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/pulsub/pulsub/internal/backend"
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

// whole is what Lite has of a topic before a change adds to it.
type whole struct {
	// Description is read only if the change adds partitions. It has none for a topic that is yet to be made.
	backend.Description
	// subscriptions are the ids of those that exist, by their Pulsar names.
	subscriptions map[string]string
	// starts are where the partitions that come back after a delete begin.
	starts map[int]int64
}

// surveyWhole sets c.whole. It makes two admin calls at most.
func (s *Service) surveyWhole(ctx context.Context, c *change) error {
	c.whole = &whole{subscriptions: map[string]string{}, starts: map[int]int64{}}
	for _, resource := range c.topic.Wholes() {
		if resource.Subscription != "" && resource.Partition != store.ReaderPartition {
			c.whole.subscriptions[resource.Subscription] = resource.ID
		}
	}
	names := map[string]bool{}
	for _, sub := range c.subscriptions {
		if sub.adopted != "" {
			c.whole.subscriptions[sub.Name] = sub.adopted
		} else if c.whole.subscriptions[sub.Name] == "" {
			names[sub.Name] = true
		}
	}
	switch {
	case len(names)+len(c.whole.subscriptions) > maxLiteSubscriptions:
		return pulsar.Refuse(pulsar.Precondition, "A topic on Pub/Sub Lite can have %d subscriptions, beside the one that pulsub reads it by", maxLiteSubscriptions)
	case c.topic.Placement.Whole == "":
		c.whole.Capacity, c.whole.Retention = backend.DefaultCapacity, s.config.Retention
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
		c.whole.Description, err = reached.Offsets().Describe(ctx, c.topic.Placement.Whole)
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

// fits tells whether a change can take over what a failed one made. A Lite topic of another size will not do, and
// neither will the subscriptions to it.
func (c *change) fits(inherited store.Resources) bool {
	return inherited.Placement == c.topic.Placement && (c.whole == nil || !slices.ContainsFunc(inherited.List, func(r store.Resource) bool {
		return r.Subscription == "" && r.Partition != wholeTopicRole(c.topic).partition
	}))
}

// wholeRoles lists the wholes that do not exist yet.
func (c *change) wholeRoles() (roles []role) {
	if c.topic.Placement.Whole == "" {
		roles = append(roles, wholeTopicRole(c.topic))
	}
	if c.topic.Placement.Reader == "" {
		roles = append(roles, readerRole)
	}
	planned := map[string]bool{}
	for _, sub := range c.subscriptions {
		if c.whole.subscriptions[sub.Name] == "" && !planned[sub.Name] {
			roles, planned[sub.Name] = append(roles, role{pulsar.NoPartition, sub.Name}), true
		}
	}
	return roles
}

func (r resourceIDs) wholeTopic() string {
	return cmp.Or(r.existing.Placement.Whole, r.planned[wholeTopicRole(r.existing)])
}

func (r resourceIDs) reader() string {
	return cmp.Or(r.existing.Placement.Reader, r.planned[readerRole])
}

func (r resourceIDs) wholeSubscription(name string) string {
	return cmp.Or(r.whole.subscriptions[name], r.planned[role{pulsar.NoPartition, name}])
}

// makeWholes makes an admin call for the topic and for each new subscription, whatever the number of partitions.
func makeWholes(ctx context.Context, reached backend.Backend, c *change, ids resourceIDs) error {
	if len(c.partitions) > 0 {
		if last := max(slices.Max(c.partitions), 0); last >= c.whole.Partitions {
			if err := reached.CreateTopic(ctx, ids.topic(last), c.whole.Retention); err != nil {
				return err
			}
		}
	}
	made := slices.DeleteFunc(c.wholeRoles(), func(r role) bool { return r.subscription == "" })
	err := inParallelBy(ctx, backend.WholesAtOnce, made, func(ctx context.Context, r role) error {
		return reached.CreateSubscription(ctx, ids.wholeTopic(), ids.planned[r])
	})
	if err == nil {
		err = c.findStarts(ctx, reached.Offsets(), ids)
	}
	if err != nil {
		return err
	}
	return inParallel(ctx, c.subscriptions, func(ctx context.Context, sub *subscription) error {
		id := ids.subscription(sub.Partition, sub.Name)
		if sub.log != nil {
			return sub.start(ctx, id)
		}
		start := c.whole.starts[sub.Partition]
		if start == 0 {
			return nil
		}
		sub.Mark.Offset = start
		return reached.Offsets().Commit(ctx, id, start)
	})
}

// findStarts has a partition that was deleted on its own begin after its old messages, which Lite cannot drop.
func (c *change) findStarts(ctx context.Context, offsets backend.Offsets, ids resourceIDs) error {
	if c.topic.ID == 0 {
		return nil
	}
	for _, index := range c.partitions {
		if index >= c.topic.Count {
			continue
		}
		head, err := offsets.Head(ctx, ids.topic(index), backend.PartOf(ids.reader(), index))
		if err != nil {
			return err
		}
		c.whole.starts[index] = head
	}
	return nil
}

// wholesFreed lists pulsub's own wholes that a removal, which takes those subscriptions' rows, leaves without a part.
func wholesFreed(c *change, subscriptionIDs []int64) []store.Resource {
	if c.removeTopic {
		return c.topic.OwnWholes()
	}
	removed := map[int64]bool{}
	for _, id := range subscriptionIDs {
		removed[id] = true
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

// checkUnclaimed refuses a Lite topic that has a Pulsar name.
func (s *Service) checkUnclaimed(place store.Placement) error {
	if !place.Adopted {
		return nil
	}
	for _, topic := range s.config.Catalog.Topics() {
		if other := topic.Placement; other.Whole == place.Whole && other.IsLite() &&
			other.Project == place.Project && other.Location == place.Location && other.StandIn == place.StandIn {
			return pulsar.Refuse(pulsar.Conflict, "The Lite topic %s has been adopted already, as %s", place.Whole, topic.Name)
		}
	}
	return nil
}
