package catalog

import (
	"maps"
	"slices"

	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/store"
)

// Policies are those that hold for a topic now. For a topic that does not exist yet, give one with only a name.
func (c *Catalog) Policies(topic *store.Topic) *policy.Effective {
	var inherited policy.Settings
	if namespace := c.Namespace(topic.Name.Namespace); namespace != nil {
		inherited = namespace.Policies.Settings
	}
	return policy.ResolveWithin(topic.Placement.Traits().LongestRetention, inherited, topic.Policies.Settings)
}

// Topics lists every topic, in no order.
func (c *Catalog) Topics() []*store.Topic {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.topics))
}
