// Package clusters says where a Pulsar cluster's topics live, and holds the backends that reach those places.
package clusters

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/backend/pubsub"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// KindPubSub is the only kind of backend so far.
const KindPubSub = "pubsub"

// Site is a cluster's backend, as the server's configuration gives it.
type Site struct {
	Project  string
	Location string
	// Endpoint is an emulator or the embedded service. Without one the site is real Google.
	Endpoint        string
	CredentialsFile string
	// AdminCallsPerMinute paces admin calls. Zero means Google's quota there, and no pacing elsewhere.
	AdminCallsPerMinute int
}

// Backends opens one backend per place, when it is first needed.
type Backends struct {
	defaultCluster string
	sites          map[string]Site
	installation   string
	logger         *slog.Logger

	mu   sync.Mutex
	open map[Site]backend.Backend
}

// New takes the configured clusters, which must include the default one.
func New(defaultCluster string, sites map[string]Site, installation string, logger *slog.Logger) *Backends {
	return &Backends{defaultCluster: defaultCluster, sites: sites, installation: installation, logger: logger, open: map[Site]backend.Backend{}}
}

// Default is the cluster whose backend serves those that have none of their own.
func (b *Backends) Default() string { return b.defaultCluster }

// Configured lists the clusters that the configuration names.
func (b *Backends) Configured() []string { return slices.Sorted(maps.Keys(b.sites)) }

func (b *Backends) site(cluster string) Site {
	return cmp.Or(b.sites[cluster], b.sites[b.defaultCluster])
}

// Place says where a new topic of a cluster goes.
func (b *Backends) Place(cluster string) store.Placement {
	site := b.site(cluster)
	return store.Placement{Cluster: cluster, Kind: KindPubSub, Project: site.Project, Location: site.Location, StandIn: site.Endpoint != ""}
}

// At reaches a place with its cluster's credentials. The project and location are those that the topic
// was created in, whatever the configuration says now.
func (b *Backends) At(placement store.Placement) (backend.Backend, error) {
	site := b.site(placement.Cluster)
	if placement.Kind != KindPubSub || placement.StandIn != (site.Endpoint != "") {
		where := map[bool]string{true: "the embedded service or an emulator", false: "real Google"}
		return nil, pulsar.Refuse(pulsar.Unavailable, "The topic was created on %s (%s), but this server reaches cluster %s on %s: restore the configuration",
			where[placement.StandIn], placement.Kind, placement.Cluster, where[site.Endpoint != ""])
	}
	site.Project, site.Location = placement.Project, placement.Location

	b.mu.Lock()
	defer b.mu.Unlock()
	if b.open[site] == nil {
		opened, err := pubsub.New(context.Background(), pubsub.Config{
			Project: site.Project, Location: site.Location, Endpoint: site.Endpoint, CredentialsFile: site.CredentialsFile,
			AdminCallsPerMinute: site.AdminCallsPerMinute, Installation: b.installation, Logger: b.logger,
		})
		if err != nil {
			return nil, fmt.Errorf("open the backend of cluster %s: %w", placement.Cluster, err)
		}
		b.open[site] = opened
	}
	return b.open[site], nil
}

// Each visits the backend of every configured cluster.
func (b *Backends) Each(visit func(backend.Backend) error) error {
	for _, cluster := range b.Configured() {
		reached, err := b.At(b.Place(cluster))
		if err != nil {
			return err
		}
		if err := visit(reached); err != nil {
			return fmt.Errorf("cluster %s: %w", cluster, err)
		}
	}
	return nil
}

// Close closes every backend that was opened.
func (b *Backends) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	var errs []error
	for _, opened := range b.open {
		errs = append(errs, opened.Close())
	}
	return errors.Join(errs...)
}
