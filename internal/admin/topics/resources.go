package topics

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/store"
	"github.com/pulsub/pulsub/translate"
)

// parallelCalls hides Google's seconds per create. The backend keeps the calls within its quota.
const parallelCalls = 64

// role is what a resource is for: a partition's topic, or one of its subscriptions.
type role struct {
	partition    int
	subscription string
}

// roles lists the resources that a change makes, but for ingest.
func (c *change) roles() (roles []role) {
	if c.whole != nil {
		return c.wholeRoles()
	}
	for _, index := range c.partitions {
		roles = append(roles, role{partition: index})
	}
	for _, sub := range c.subscriptions {
		roles = append(roles, role{sub.Partition, sub.Name})
	}
	return roles
}

// nameResources names what a change makes. It keeps the names of a failed attempt at the same,
// since those may exist already. All other names are new, so none is ever used again after a delete.
func (s *Service) nameResources(c *change, inherited store.Resources) (wanted, unwanted store.Resources) {
	reusable := map[role]store.Resource{}
	if wanted.Plan = c.digest(); c.fits(inherited) && wanted.Plan == inherited.Plan {
		for _, resource := range inherited.List {
			reusable[role{resource.Partition, resource.Subscription}] = resource
		}
	}
	wanted.Placement, unwanted.Placement = c.topic.Placement, inherited.Placement
	kept := map[string]bool{}
	installation, incarnation := s.config.Store.Installation(), rand.Text()
	want := func(r role, newID func(partitionName string) string) {
		resource, found := reusable[r]
		if !found {
			resource = store.Resource{ID: newID(c.topic.Name.Partition(r.partition).String()), Partition: r.partition, Subscription: r.subscription}
		}
		wanted.List, kept[resource.ID] = append(wanted.List, resource), true
	}
	for _, r := range c.roles() {
		want(r, func(name string) string {
			if r.subscription == "" {
				if c.whole != nil {
					name = c.topic.Name.String() // A Lite topic holds all partitions.
				}
				return translate.TopicID(installation, name, incarnation)
			}
			if r == readerRole {
				name = c.topic.Name.String() + ".pulsub" // No subscription of the topic has the same id then.
			}
			return translate.SubscriptionID(installation, name, r.subscription, incarnation)
		})
	}
	if c.addIngest {
		want(ingestTopicRole, func(string) string { return translate.TopicID(installation, ingestName(c.topic), incarnation) })
		want(ingestSubscriptionRole, func(string) string { return ingestSubscriptionID(installation, c.topic, incarnation) })
	}
	for _, resource := range inherited.List {
		if !kept[resource.ID] {
			unwanted.List = append(unwanted.List, resource)
		}
	}
	return wanted, unwanted
}

// resourceIDs finds the resources of a change, and the topics that were there before it.
type resourceIDs struct {
	existing *store.Topic
	planned  map[role]string
	// whole is set on Lite.
	whole *whole
}

func newResourceIDs(c *change, planned store.Resources) resourceIDs {
	ids := resourceIDs{existing: c.topic, planned: map[role]string{}, whole: c.whole}
	for _, resource := range planned.List {
		ids.planned[role{resource.Partition, resource.Subscription}] = resource.ID
	}
	return ids
}

func (r resourceIDs) topic(partition int) string {
	if existing := catalog.PartitionOf(r.existing, partition); existing != nil {
		return existing.Resource
	}
	if r.whole != nil {
		return backend.PartOf(r.wholeTopic(), partition)
	}
	return r.planned[role{partition: partition}]
}

func (r resourceIDs) subscription(partition int, name string) string {
	if r.whole != nil {
		return backend.PartOf(r.wholeSubscription(name), partition)
	}
	return r.planned[role{partition, name}]
}

// makeResources gives new partitions their subscriptions before the commit shows them: a message
// published to a partition without its subscriptions would be missed.
func (s *Service) makeResources(ctx context.Context, c *change, ids resourceIDs) error {
	reached, err := s.config.Backends.At(c.topic.Placement)
	if err != nil {
		return err
	}
	if c.whole != nil {
		err = makeWholes(ctx, reached, c, ids)
	} else {
		err = s.makeEach(ctx, reached, c, ids)
	}
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	return nil
}

func (s *Service) makeEach(ctx context.Context, reached backend.Backend, c *change, ids resourceIDs) error {
	origins := newOrigins(c, ids)
	err := inParallel(ctx, c.partitions, func(ctx context.Context, index int) error {
		return origins.ofTopic(index).On(reached).CreateTopic(ctx, ids.topic(index), s.config.Retention)
	})
	if err == nil {
		err = inParallel(ctx, c.subscriptions, func(ctx context.Context, sub *subscription) error {
			id := ids.subscription(sub.Partition, sub.Name)
			if err := origins.ofSubscription(sub).On(reached).CreateSubscription(ctx, ids.topic(sub.Partition), id); err != nil || sub.log == nil {
				return err
			}
			return sub.start(ctx, id)
		})
	}
	if err == nil && c.addIngest {
		err = makeIngest(ctx, origins.ofTopic(store.IngestPartition).On(reached), ids.ingest())
	}
	return err
}

// start finds a new subscription's first message, and has the backend go back for it if it is not a future one.
func (sub *subscription) start(ctx context.Context, id string) (err error) {
	limited, cancel := context.WithTimeout(ctx, ledger.CatchUpWait)
	defer cancel()
	if err := sub.log.CatchUp(limited); err != nil {
		return err
	}
	sub.log.Settle()
	if sub.Mark, err = firstFrom(ctx, sub.log, sub.from); err != nil {
		return err
	}
	return sub.log.Rewind(ctx, id, sub.Mark.Offset, ledger.RewindOptions{Direct: policy.Direct.IsOn(sub.Properties)})
}

// firstFrom is the point before the first message at or after a position that the backend still holds.
func firstFrom(ctx context.Context, log *ledger.Log, from pulsar.Position) (store.Point, error) {
	earliest, err := log.Earliest(ctx, time.Now())
	if err != nil {
		return earliest, err
	}
	first, _, err := log.At(ctx, max(log.OffsetFrom(from), earliest.Offset))
	return first, err
}

// removeResources removes subscriptions first, which would otherwise outlive their topics.
func (s *Service) removeResources(ctx context.Context, resources store.Resources) error {
	if len(resources.List) == 0 {
		return nil
	}
	reached, err := s.config.Backends.At(resources.Placement)
	if err != nil {
		return err
	}
	var topics, subscriptions []string
	for _, resource := range resources.List {
		if resource.Subscription == "" {
			topics = append(topics, resource.ID)
		} else {
			subscriptions = append(subscriptions, resource.ID)
		}
	}
	width := parallelCalls
	if resources.Placement.IsLite() {
		width = backend.WholesAtOnce
	}
	if err := inParallelBy(ctx, width, subscriptions, reached.DeleteSubscription); err != nil {
		return err
	}
	return inParallelBy(ctx, width, topics, reached.DeleteTopic)
}

func inParallel[T any](ctx context.Context, items []T, call func(context.Context, T) error) error {
	return inParallelBy(ctx, parallelCalls, items, call)
}

// inParallelBy starts no call after one has failed. It lets those in flight finish, so that none lands later.
func inParallelBy[T any](ctx context.Context, width int, items []T, call func(context.Context, T) error) error {
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(width)
	for _, item := range items {
		group.Go(func() error {
			if failed.Err() != nil {
				return ctx.Err()
			}
			return call(ctx, item)
		})
	}
	return group.Wait()
}
