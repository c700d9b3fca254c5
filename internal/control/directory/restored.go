package directory

import (
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// RestoreParents makes the namespace of a topic that is taken back in a cluster, as part of a write, and if need be that
// cluster and the tenant. They have no policies and grant nothing. A tenant that exists stays as it is.
func (d *Directory) RestoreParents(tx *store.Tx, name pulsar.Namespace, cluster string) {
	if d.catalog.Cluster(cluster) == nil {
		tx.ClusterPut(&store.Cluster{Name: cluster})
	}
	if d.catalog.Tenant(name.Tenant) == nil {
		tx.TenantPut(&store.Tenant{Name: name.Tenant, AdminRoles: []string{}, AllowedClusters: []string{cluster}})
	}
	var policies store.Policies
	if name.IsGlobal() {
		policies.ReplicationClusters = []string{cluster}
	}
	tx.NamespacePut(newNamespace(name, policies))
}
