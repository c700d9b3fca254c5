package catalog

import (
	"cmp"
	"context"
	"slices"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// Target is what a topic name in a request stands for: a plain topic, a partitioned one, or one partition.
type Target struct {
	Name pulsar.Topic
	// Topic is the whole topic, also for a partition's name. It is nil if there is none.
	Topic *store.Topic
	// Index is the partition that the name picks, or pulsar.NoPartition.
	Index int
	// Partitions are those that the name covers and that exist.
	Partitions []*store.Partition

	namespaceMissing bool
}

// Find looks a name up, after a Sync. The topic need not exist.
func (c *Catalog) Find(ctx context.Context, name pulsar.Topic) (Target, error) {
	if err := c.Sync(ctx); err != nil {
		return Target{}, err
	}
	return c.Target(name), nil
}

// Target is Find without the Sync, for use inside a Write.
func (c *Catalog) Target(name pulsar.Topic) Target {
	parent, index := name.Split()
	target := Target{Name: name, Topic: c.Topic(parent), Index: index}
	switch {
	case target.Topic == nil:
		target.namespaceMissing = c.Namespace(name.Namespace) == nil
	case index == pulsar.NoPartition:
		target.Partitions = target.Topic.Partitions
	default:
		if partition := PartitionOf(target.Topic, index); partition != nil {
			target.Partitions = []*store.Partition{partition}
		}
	}
	return target
}

// Resolve is Find for a name that must exist.
func (c *Catalog) Resolve(ctx context.Context, name pulsar.Topic) (Target, error) {
	target, err := c.Find(ctx, name)
	if err == nil && !target.Exists() {
		err = target.NotFound()
	}
	return target, err
}

// PartitionOf is nil if the topic has no partition with that index.
func PartitionOf(topic *store.Topic, index int) *store.Partition {
	at, found := slices.BinarySearchFunc(topic.Partitions, index, func(p *store.Partition, index int) int { return cmp.Compare(p.Index, index) })
	if !found {
		return nil
	}
	return topic.Partitions[at]
}

// SubscriptionOf is nil if the partition has no subscription of that name.
func SubscriptionOf(partition *store.Partition, name string) *store.Subscription {
	for _, subscription := range partition.Subscriptions {
		if subscription.Name == name {
			return subscription
		}
	}
	return nil
}

// IsPartitioned tells whether the name is a partitioned topic's own.
func (t Target) IsPartitioned() bool { return t.Index == pulsar.NoPartition && t.HasPartitionedTopic() }

// HasPartitionedTopic tells whether the name is that of a partitioned topic, or looks like one of its partitions.
func (t Target) HasPartitionedTopic() bool { return t.Topic != nil && t.Topic.Count > 0 }

// Exists tells whether the name stands for anything.
func (t Target) Exists() bool { return t.IsPartitioned() || len(t.Partitions) > 0 }

// CheckNamespace refuses a name in a missing namespace. Pulsar does not check v1 names other than global ones.
func (t Target) CheckNamespace() error {
	if t.namespaceMissing && t.Name.Namespace.IsGlobal() {
		return pulsar.ErrNamespaceNotFoundOnTopic
	}
	return nil
}

// NotFound is Pulsar's answer to a read of a name that does not exist.
func (t Target) NotFound() error {
	switch err := t.CheckNamespace(); {
	case err != nil:
		return err
	case t.Index == pulsar.NoPartition:
		return pulsar.TopicNotFound(t.Name)
	case t.HasPartitionedTopic():
		return pulsar.ErrPartitionNotCreated
	}
	return pulsar.ParentNotFound(t.Name)
}

// CheckSubscription refuses a subscription that none of the target's partitions has.
func (t Target) CheckSubscription(name string) error {
	if !slices.ContainsFunc(t.Partitions, func(p *store.Partition) bool { return SubscriptionOf(p, name) != nil }) {
		return pulsar.SubscriptionNotFound(name, t.Name)
	}
	return nil
}
