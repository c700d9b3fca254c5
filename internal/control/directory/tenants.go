package directory

import (
	"context"
	"slices"
	"strings"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// Tenants lists the tenants' names.
func (d *Directory) Tenants(ctx context.Context) ([]string, error) {
	err := d.catalog.Sync(ctx)
	return d.catalog.TenantNames(), err
}

// Tenant reads one tenant.
func (d *Directory) Tenant(ctx context.Context, name string) (*store.Tenant, error) {
	return read(ctx, d.catalog, d.catalog.Tenant, name, pulsar.ErrTenantNotFound)
}

// CreateTenant adds a tenant.
func (d *Directory) CreateTenant(ctx context.Context, tenant store.Tenant) error {
	if err := pulsar.CheckIdentifier("Tenant", tenant.Name); err != nil {
		return err
	}
	return d.putTenant(ctx, tenant, func(existing *store.Tenant) error {
		if existing != nil {
			return pulsar.ErrTenantExists
		}
		return nil
	})
}

// UpdateTenant replaces a tenant's roles and clusters. A cluster that holds a v1 namespace must stay.
func (d *Directory) UpdateTenant(ctx context.Context, tenant store.Tenant) error {
	stranded := func(n pulsar.Namespace) bool {
		return n.Tenant == tenant.Name && !n.IsGlobal() && !slices.Contains(tenant.AllowedClusters, n.Cluster)
	}
	return d.putTenant(ctx, tenant, func(existing *store.Tenant) error {
		if existing == nil {
			return pulsar.TenantNotFoundOnUpdate(tenant.Name)
		}
		if len(d.catalog.NamespaceNames(stranded)) > 0 {
			return pulsar.ErrActiveNamespaces
		}
		return nil
	})
}

func (d *Directory) putTenant(ctx context.Context, tenant store.Tenant, check func(existing *store.Tenant) error) error {
	if tenant.AllowedClusters == nil {
		return pulsar.ErrClustersNull
	}
	if len(tenant.AllowedClusters) == 0 || slices.ContainsFunc(tenant.AllowedClusters, func(name string) bool { return strings.TrimSpace(name) == "" }) {
		return pulsar.ErrClustersBlank
	}
	tenant.AdminRoles, tenant.AllowedClusters = set(tenant.AdminRoles), set(tenant.AllowedClusters)
	return d.catalog.Write(ctx, func(_ context.Context, tx *store.Tx) error {
		for _, cluster := range without(tenant.AllowedClusters, pulsar.GlobalCluster) {
			if d.catalog.Cluster(cluster) == nil {
				return pulsar.ErrClustersUnknown
			}
		}
		if err := check(d.catalog.Tenant(tenant.Name)); err != nil {
			return err
		}
		tx.TenantPut(&tenant)
		return nil
	})
}

// DeleteTenant removes a tenant that has no namespace and no worker.
func (d *Directory) DeleteTenant(ctx context.Context, name string) error {
	return d.catalog.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		if len(d.namespacesOf(name)) > 0 {
			return pulsar.ErrTenantNotEmpty
		}
		err := d.checkDeletable(ctx, tx, name)
		if err == nil {
			tx.TenantDelete(name)
		}
		return err
	})
}

// NamespacesToDelete lists a tenant's namespaces, if nothing else keeps it from being deleted.
func (d *Directory) NamespacesToDelete(ctx context.Context, name string) (namespaces []pulsar.Namespace, err error) {
	err = d.catalog.Write(ctx, func(ctx context.Context, tx *store.Tx) error {
		for _, namespace := range d.namespacesOf(name) {
			namespaces = append(namespaces, store.SplitNamespace(namespace))
		}
		return d.checkDeletable(ctx, tx, name)
	})
	return namespaces, err
}

func (d *Directory) namespacesOf(tenant string) []string {
	return d.catalog.NamespaceNames(func(n pulsar.Namespace) bool { return n.Tenant == tenant })
}

func (d *Directory) checkDeletable(ctx context.Context, tx *store.Tx, name string) error {
	if d.catalog.Tenant(name) == nil {
		return pulsar.ErrTenantNotFoundOnDelete
	}
	workers, _, err := tx.WorkerCounts(ctx, name)
	if err == nil && workers > 0 {
		err = pulsar.Refuse(pulsar.Conflict, "The tenant still has workers: delete those that GET /pulsub/v1/workers/%s lists first", name)
	}
	return err
}
