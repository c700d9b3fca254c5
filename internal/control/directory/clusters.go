package directory

import (
	"context"
	"slices"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// Clusters lists the clusters' names, the default one first: scripts take the first for the local one.
func (d *Directory) Clusters(ctx context.Context) ([]string, error) {
	if err := d.catalog.Sync(ctx); err != nil {
		return nil, err
	}
	return append([]string{d.backends.Default()}, without(d.catalog.ClusterNames(), d.backends.Default())...), nil
}

// Cluster reads one cluster.
func (d *Directory) Cluster(ctx context.Context, name string) (*store.Cluster, error) {
	return read(ctx, d.catalog, d.catalog.Cluster, name, pulsar.ErrClusterNotFound)
}

// CreateCluster adds a cluster. Unless the configuration names it, it uses the default cluster's backend.
func (d *Directory) CreateCluster(ctx context.Context, cluster *store.Cluster) error {
	if err := pulsar.CheckIdentifier("Cluster", cluster.Name); err != nil {
		return err
	}
	if cluster.Name == pulsar.GlobalCluster {
		return pulsar.Refuse(pulsar.Precondition, "Cluster name is not valid: global is reserved")
	}
	return d.catalog.Write(ctx, func(_ context.Context, tx *store.Tx) error {
		if d.catalog.Cluster(cluster.Name) != nil {
			return pulsar.ErrClusterExists
		}
		tx.ClusterPut(cluster)
		return nil
	})
}

// UpdateCluster replaces a cluster's data.
func (d *Directory) UpdateCluster(ctx context.Context, cluster *store.Cluster) error {
	return d.catalog.Write(ctx, func(_ context.Context, tx *store.Tx) error {
		if d.catalog.Cluster(cluster.Name) == nil {
			return pulsar.ErrClusterNotFound
		}
		tx.ClusterPut(cluster)
		return nil
	})
}

// DeleteCluster removes a cluster that has no v1 namespace and no topic.
func (d *Directory) DeleteCluster(ctx context.Context, name string) error {
	return d.catalog.Write(ctx, func(_ context.Context, tx *store.Tx) error {
		inCluster := func(namespace pulsar.Namespace) bool { return namespace.Cluster == name }
		switch {
		case d.catalog.Cluster(name) == nil:
			return pulsar.ErrClusterNotFound
		case len(d.catalog.NamespaceNames(inCluster)) > 0 || d.catalog.HasTopicIn(name):
			return pulsar.ErrClusterNotEmpty
		case d.backends.IsImplied(name):
			return pulsar.Refuse(pulsar.Precondition, "Cluster %s comes with the embedded services, and cannot be deleted", name)
		case slices.Contains(d.backends.Configured(), name):
			return pulsar.Refuse(pulsar.Precondition, "Cluster %s is in the server's configuration: remove it there first", name)
		}
		tx.ClusterDelete(name)
		return nil
	})
}

// SetPeers checks a cluster's peers, and replaces its data by what withPeers makes of it.
func (d *Directory) SetPeers(ctx context.Context, name string, peers []string, withPeers func(*store.Cluster) ([]byte, error)) error {
	return d.catalog.Write(ctx, func(_ context.Context, tx *store.Tx) error {
		cluster := d.catalog.Cluster(name)
		if cluster == nil {
			return pulsar.ErrClusterNotFound
		}
		for _, peer := range peers {
			if peer == name {
				return pulsar.Refuse(pulsar.Precondition, "%s itself can't be part of peer-list", name)
			}
			if d.catalog.Cluster(peer) == nil {
				return pulsar.Refuse(pulsar.Precondition, "Peer cluster %s does not exist", peer)
			}
		}
		data, err := withPeers(cluster)
		if err == nil {
			tx.ClusterPut(&store.Cluster{Name: name, Data: data})
		}
		return err
	})
}
