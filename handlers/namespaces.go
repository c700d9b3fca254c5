package handlers

import (
	"net/http"
	"strings"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

func (a *API) listNamespaces(r *request) error {
	return r.names(a.Directory.Namespaces(r.ctx, r.param("tenant"), r.param("cluster")))
}

// createNamespace takes policies in v2, and only bundles in v1.
func (a *API) createNamespace(r *request, name pulsar.Namespace) error {
	if !name.IsV1() {
		return a.createNamespaceWithPolicies(r, name)
	}
	var given bundles
	if _, err := r.decode(&given); err != nil {
		return err
	}
	boundaries, err := given.boundaries()
	if err != nil {
		return err
	}
	return a.addNamespace(r, name, store.Policies{BundleBoundaries: boundaries}, nil)
}

func (a *API) createNamespaceWithPolicies(r *request, name pulsar.Namespace) error {
	policies, warnings, err := a.newPolicies(r, name)
	if err != nil {
		return err
	}
	return a.addNamespace(r, name, policies, warnings)
}

func (a *API) addNamespace(r *request, name pulsar.Namespace, policies store.Policies, warnings []string) error {
	if policies.BundleBoundaries != nil {
		warnings = append(warnings, "Bundles are stored only: they mean nothing on Google")
	}
	return r.doneWith(warnings, a.Directory.CreateNamespace(r.ctx, name, policies))
}

func (a *API) deleteNamespace(r *request, name pulsar.Namespace) error {
	switch force, err := a.forced(r, pulsar.ErrNamespaceForcedDelete); {
	case err != nil:
		return err
	case force:
		return r.done(a.Namespaces.ForceDeleteNamespace(r.ctx, name))
	}
	return r.done(a.Directory.DeleteNamespace(r.ctx, name))
}

func (a *API) getReplication(r *request, name pulsar.Namespace) error {
	return r.names(a.Directory.Replication(r.ctx, name))
}

// setReplication answers an empty 200, as Pulsar does.
func (a *API) setReplication(r *request, name pulsar.Namespace) error {
	var clusters []string
	if _, err := r.decode(&clusters); err != nil {
		return err
	}
	warnings, err := a.Directory.SetReplication(r.ctx, name, clusters)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		r.warn(warning)
	}
	return r.empty(http.StatusOK, nil)
}

func (a *API) listNamespaceTopics(r *request, name pulsar.Namespace) error {
	switch mode := r.gin.Query("mode"); strings.ToUpper(mode) {
	case "", "PERSISTENT", "ALL":
		return a.listTopics(r, name)
	case "NON_PERSISTENT":
		return a.listNothing(r, name)
	default:
		return pulsar.Refuse(pulsar.Invalid, "The parameter mode must be PERSISTENT, NON_PERSISTENT or ALL, not %q", mode)
	}
}

// listTopics gives plain topics and each partition, never a partitioned topic's own name.
func (a *API) listTopics(r *request, name pulsar.Namespace) error {
	if r.gin.Query("bundle") != "" {
		return pulsar.Refuse(pulsar.Unsupported, "pulsub puts topics in no bundles: list the whole namespace")
	}
	listing, err := a.Directory.Topics(r.ctx, name)
	if err != nil {
		return err
	}
	return r.rendered(listing.Topics(), nil)
}

func (a *API) listPartitioned(r *request, name pulsar.Namespace) error {
	listing, err := a.Directory.Topics(r.ctx, name)
	if err != nil {
		return err
	}
	return r.rendered(listing.Partitioned(), nil)
}

// listNothing lists a namespace's non-persistent topics, of which pulsub has none.
func (a *API) listNothing(r *request, name pulsar.Namespace) error {
	_, err := a.Directory.Namespace(r.ctx, name)
	return r.names(nil, err)
}
