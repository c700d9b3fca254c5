package admin

import (
	"encoding/json"
	"errors"
	"maps"

	"github.com/pulsub/pulsub/handlers/rest"
	"github.com/pulsub/pulsub/internal/control/directory"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/store"
)

type bundles struct {
	Boundaries []string     `json:"boundaries"`
	NumBundles rest.Integer `json:"numBundles"`
}

func bundlesOf(policies store.Policies) bundles {
	return bundles{Boundaries: policies.BundleBoundaries, NumBundles: rest.Integer(len(policies.BundleBoundaries) - 1)}
}

// boundaries is nil if the request asked for no bundles.
func (b bundles) boundaries() ([]string, error) {
	switch {
	case b.NumBundles < 0 || b.NumBundles > directory.MaxBundles || len(b.Boundaries) > directory.MaxBundles+1:
		return nil, pulsar.Refuse(pulsar.Invalid, "Invalid number of bundles: it must be from 1 to %d", directory.MaxBundles)
	case len(b.Boundaries) > 1:
		return b.Boundaries, nil
	case b.NumBundles > 0:
		return directory.BundleBoundaries(int(b.NumBundles)), nil
	}
	return nil, nil
}

type authPolicies struct {
	Namespace     policy.Grants            `json:"namespace_auth"`
	Topics        map[string]policy.Grants `json:"destination_auth"`
	Subscriptions policy.Grants            `json:"subscription_auth_roles"`
}

// getNamespace shows all of a namespace's policies.
func (a *routes) getNamespace(r *rest.Request, name pulsar.Namespace) error {
	listing, err := a.Directory.Topics(r.Ctx, name)
	if errors.Is(err, pulsar.ErrNamespaceNotFound) && name.Cluster == "antiAffinity" {
		return unservedReason(r) // The list of a group's namespaces looks like a v1 name to the router.
	}
	if err != nil {
		return err
	}
	namespace, err := a.Directory.Namespace(r.Ctx, name)
	if err != nil {
		return err
	}
	p := namespace.Policies
	object := policy.Render(p.Settings.Shown(policy.Bounds{Window: a.Retention}), a.Directory.ClusterOf(name))
	maps.Copy(object, map[string]any{
		"replication_clusters": rest.OrEmpty(p.ReplicationClusters), "bundles": bundlesOf(p), "properties": orNone(p.Properties),
		"auth_policies":             authPolicies{Namespace: orNone(p.Grants), Topics: listing.Grants(), Subscriptions: orNone(p.SubscriptionRoles)},
		"latency_stats_sample_rate": struct{}{}, "deleted": false, "migrated": false,
	})
	return r.JSON(object, nil)
}

// orNone keeps a map from being shown as null.
func orNone[M ~map[string]V, V any](m M) M {
	if m == nil {
		return M{}
	}
	return m
}

// newPolicies reads the object that a namespace is created with.
func (a *routes) newPolicies(r *rest.Request, name pulsar.Namespace) (policies store.Policies, warnings []string, err error) {
	var all map[string]json.RawMessage
	var known struct {
		ReplicationClusters []string       `json:"replication_clusters"`
		Bundles             bundles        `json:"bundles"`
		Auth                authPolicies   `json:"auth_policies"`
		Properties          rest.StringMap `json:"properties"`
	}
	for _, into := range []any{&all, &known} {
		if _, err := r.Decode(into); err != nil {
			return policies, nil, err
		}
	}
	// Java derives the last of these from the first.
	for _, key := range []string{"replication_clusters", "bundles", "auth_policies", "properties", "clusterThatCanDeleteNamespace"} {
		delete(all, key)
	}
	if policies, err = known.Auth.parse(); err != nil {
		return policies, nil, err
	}
	policies.ReplicationClusters = known.ReplicationClusters
	if policies.BundleBoundaries, err = known.Bundles.boundaries(); err != nil {
		return policies, nil, err
	}
	if policies.Properties, err = known.Properties.Strings(); err != nil {
		return policies, nil, err
	}
	keeping, err := a.Directory.Keeping(r.Ctx, name, policies.ReplicationClusters)
	if err != nil {
		return policies, nil, err
	}
	if policies.Settings, warnings, err = policy.ParseAll(all, a.policyLimits(keeping)); len(policies.Grants)+len(policies.SubscriptionRoles) > 0 {
		warnings = append(warnings, a.unenforced("Permissions are")...)
	}
	if policy.SubscriptionsNeedPrefix(policies.Settings) {
		warnings = append(warnings, a.unenforced("subscriptionAuthMode is")...)
	}
	return policies, warnings, err
}

func (auth authPolicies) parse() (policies store.Policies, err error) {
	if len(auth.Topics) > 0 {
		return policies, pulsar.Refuse(pulsar.Precondition, "A new namespace has no topics for destination_auth: grant on each once it exists")
	}
	if policies.Grants, err = auth.Namespace.OfActions(); err == nil {
		policies.SubscriptionRoles, err = auth.Subscriptions.OfRoles()
	}
	return policies, err
}
