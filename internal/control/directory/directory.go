// Package directory keeps clusters, tenants and namespaces, by Pulsar's rules.
package directory

import (
	"context"
	"slices"
	"strings"

	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/control/clusters"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// Directory reads from the catalog, and checks each write against it while no other can run.
type Directory struct {
	catalog  *catalog.Catalog
	backends *clusters.Backends
}

// New makes a directory.
func New(c *catalog.Catalog, backends *clusters.Backends) *Directory {
	return &Directory{catalog: c, backends: backends}
}

// Seed adds the configured clusters, and to a new installation the namespace public/default.
func (d *Directory) Seed(ctx context.Context) error {
	if err := d.catalog.Sync(ctx); err != nil {
		return err
	}
	// The first write makes these too. A replica with nothing to add must not wait for another's write in order to start.
	if !slices.ContainsFunc(d.backends.Configured(), func(name string) bool { return d.catalog.Cluster(name) == nil }) {
		return nil
	}
	return d.catalog.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		for _, name := range d.backends.Configured() {
			if d.catalog.Cluster(name) == nil {
				tx.ClusterPut(&store.Cluster{Name: name})
			}
		}
		isNew, err := tx.Seed(ctx)
		if isNew {
			home := []string{d.backends.Default()}
			tx.TenantPut(&store.Tenant{Name: "public", AllowedClusters: home})
			tx.NamespacePut(newNamespace(pulsar.Namespace{Tenant: "public", Local: "default"}, store.Policies{ReplicationClusters: home}))
		}
		return err
	})
}

// ClusterOf is where a namespace's new topics go. The namespace need not exist.
func (d *Directory) ClusterOf(name pulsar.Namespace) string {
	if !name.IsGlobal() {
		return name.Cluster
	}
	if namespace := d.catalog.Namespace(name); namespace != nil && len(namespace.Policies.ReplicationClusters) > 0 {
		return namespace.Policies.ReplicationClusters[0]
	}
	if tenant := d.catalog.Tenant(name.Tenant); tenant != nil {
		if allowed := without(tenant.AllowedClusters, pulsar.GlobalCluster); len(allowed) == 1 {
			return allowed[0]
		}
	}
	return d.backends.Default()
}

// CheckParents refuses to add a namespace's parents where that would overrule an operator, as a mistyped cluster does.
func (d *Directory) CheckParents(name pulsar.Namespace) error {
	if d.catalog.Namespace(name) != nil {
		return nil
	}
	cluster := d.ClusterOf(name)
	if tenant := d.catalog.Tenant(name.Tenant); tenant != nil && tenant.AdminRoles != nil && !slices.Contains(tenant.AllowedClusters, cluster) {
		return pulsar.ClusterNotAllowed(cluster, name.Tenant)
	}
	if d.catalog.Cluster(cluster) == nil && d.backends.IsAmbiguous() {
		return pulsar.Refuse(pulsar.NotFound, "Cluster does not exist: %s. Name one of %s, or create it first to have it on the backend of %s",
			cluster, strings.Join(d.backends.Configured(), ", "), d.backends.Default())
	}
	return nil
}

// AddParents creates what a v1 namespace lacks of its cluster, its property and itself, as part of a write.
func (d *Directory) AddParents(tx *store.Tx, name pulsar.Namespace) error {
	if err := d.CheckParents(name); err != nil || d.catalog.Namespace(name) != nil {
		return err
	}
	cluster := d.ClusterOf(name)
	tenant := store.Tenant{Name: name.Tenant}
	if existing := d.catalog.Tenant(name.Tenant); existing != nil {
		tenant = *existing
	}
	if !slices.Contains(tenant.AllowedClusters, cluster) {
		tenant.AllowedClusters = set(append(slices.Clone(tenant.AllowedClusters), cluster))
		tx.TenantPut(&tenant)
	}
	d.addNamespace(tx, name, cluster)
	return nil
}

// addNamespace makes one without policies, and its cluster if that is missing.
func (d *Directory) addNamespace(tx *store.Tx, name pulsar.Namespace, cluster string) {
	if d.catalog.Cluster(cluster) == nil {
		tx.ClusterPut(&store.Cluster{Name: cluster})
	}
	var policies store.Policies
	if name.IsGlobal() {
		policies.ReplicationClusters = []string{cluster}
	}
	tx.NamespacePut(newNamespace(name, policies))
}

// set sorts names and drops repeats. It never returns nil.
func set(names []string) []string {
	sorted := append([]string{}, names...)
	slices.Sort(sorted)
	return slices.Compact(sorted)
}

func without(names []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other == name })
}

// read looks something up after a Sync, and fails with missing if it is not there.
func read[Name, T any](ctx context.Context, c *catalog.Catalog, get func(Name) *T, name Name, missing error) (*T, error) {
	if err := c.Sync(ctx); err != nil {
		return nil, err
	}
	if found := get(name); found != nil {
		return found, nil
	}
	return nil, missing
}
