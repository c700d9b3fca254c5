package directory

import (
	"context"
	"slices"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/store"
)

// traitsOf describes where a namespace's new topics go, given its replication clusters. It need not exist.
func (d *Directory) traitsOf(name pulsar.Namespace, replication []string) store.Traits {
	if name.IsGlobal() && len(replication) > 0 {
		return d.backends.Place(replication[0]).Traits()
	}
	return d.backends.Place(d.ClusterOf(name)).Traits()
}

// Keeping says where a namespace's topics are. For one that is being created, give its replication clusters.
func (d *Directory) Keeping(ctx context.Context, name pulsar.Namespace, replication []string) (policy.Keeping, error) {
	if err := d.catalog.Sync(ctx); err != nil || d.traitsOf(name, replication).Keeping == policy.OnPubSub {
		return policy.OnPubSub, err
	}
	if slices.ContainsFunc(d.catalog.Topics(), func(t *store.Topic) bool { return t.Name.Namespace == name && !t.Placement.IsLite() }) {
		return policy.PartlyOnLite, nil
	}
	return policy.OnLite, nil
}

// checkChoices refuses defaults that no new topic of the namespace could have.
func (d *Directory) checkChoices(name pulsar.Namespace, policies *store.Policies) error {
	return d.traitsOf(name, policies.ReplicationClusters).CheckChoices(policies.Properties)
}
