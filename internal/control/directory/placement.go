package directory

import (
	"context"
	"slices"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/store"
)

// onLite tells whether a namespace's new topics go to Lite, given its replication clusters. It need not exist.
func (d *Directory) onLite(name pulsar.Namespace, replication []string) bool {
	if name.IsGlobal() && len(replication) > 0 {
		return d.backends.Place(replication[0]).IsLite()
	}
	return d.backends.Place(d.ClusterOf(name)).IsLite()
}

// Keeping says where a namespace's topics are. For one that is being created, give its replication clusters.
func (d *Directory) Keeping(ctx context.Context, name pulsar.Namespace, replication []string) (policy.Keeping, error) {
	if err := d.catalog.Sync(ctx); err != nil || !d.onLite(name, replication) {
		return policy.OnPubSub, err
	}
	if slices.ContainsFunc(d.catalog.Topics(), func(t *store.Topic) bool { return t.Name.Namespace == name && !t.Placement.IsLite() }) {
		return policy.PartlyOnLite, nil
	}
	return policy.OnLite, nil
}

// checkChoices refuses defaults that no new topic of the namespace could have.
func (d *Directory) checkChoices(name pulsar.Namespace, policies *store.Policies) error {
	if d.onLite(name, policies.ReplicationClusters) {
		return policy.CheckOnLite(policies.Properties)
	}
	return nil
}
