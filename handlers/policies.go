package handlers

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/pulsub/pulsub/internal/directory"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

type bundles struct {
	Boundaries []string `json:"boundaries"`
	NumBundles integer  `json:"numBundles"`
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

// unsetPolicies is what Pulsar shows of a namespace on which nothing has been set.
const unsetPolicies = `{
	"auth_policies": {"namespace_auth": {}, "destination_auth": {}, "subscription_auth_roles": {}},
	"allowed_clusters": [], "backlog_quota_map": {}, "clusterDispatchRate": {}, "topicDispatchRate": {},
	"subscriptionDispatchRate": {}, "replicatorDispatchRate": {}, "clusterSubscribeRate": {}, "publishMaxMessageRate": {},
	"latency_stats_sample_rate": {}, "deleted": false, "encryption_required": false, "subscription_auth_mode": "None",
	"offload_threshold": -1, "offload_threshold_in_seconds": -1, "schema_compatibility_strategy": "UNDEFINED",
	"is_allow_auto_update_schema": true, "schema_validation_enforced": false, "subscription_types_enabled": [],
	"properties": {}, "migrated": false}`

func renderPolicies(policies store.Policies) map[string]any {
	var rendered map[string]any
	_ = json.Unmarshal([]byte(unsetPolicies), &rendered) // A constant, which the tests read back.
	rendered["replication_clusters"] = orEmpty(policies.ReplicationClusters)
	rendered["bundles"] = bundles{Boundaries: policies.BundleBoundaries, NumBundles: integer(len(policies.BundleBoundaries) - 1)}
	return rendered
}

// clientDefaults are the values, besides empty ones, that Pulsar's clients send for a policy that nobody set.
var clientDefaults = map[string]any{
	"subscription_auth_mode": "None", "offload_threshold": -1.0, "offload_threshold_in_seconds": -1.0,
	"schema_compatibility_strategy": "UNDEFINED", "schema_auto_update_compatibility_strategy": "Full",
	"is_allow_auto_update_schema": true,
}

// policies reads a new namespace's policies, and refuses any that pulsub would not act on.
func (r *request) policies() (store.Policies, error) {
	var all map[string]any
	var known struct {
		ReplicationClusters []string `json:"replication_clusters"`
		Bundles             bundles  `json:"bundles"`
	}
	for _, into := range []any{&all, &known} {
		if _, err := r.decode(into); err != nil {
			return store.Policies{}, err
		}
	}
	// Java derives the last of these from the first.
	for _, name := range []string{"replication_clusters", "bundles", "clusterThatCanDeleteNamespace"} {
		delete(all, name)
	}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if value := all[name]; !isEmpty(value) && value != clientDefaults[name] {
			return store.Policies{}, pulsar.Refuse(pulsar.Unsupported,
				"pulsub does not support the namespace policy %q yet, so nothing was created: leave it out", shorten([]byte(name)))
		}
	}
	boundaries, err := known.Bundles.boundaries()
	return store.Policies{ReplicationClusters: known.ReplicationClusters, BundleBoundaries: boundaries}, err
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return !slices.ContainsFunc(slices.Collect(maps.Values(value)), func(inner any) bool { return !isEmpty(inner) })
	case []any:
		return len(value) == 0
	}
	return value == nil || value == false || value == 0.0 || value == ""
}
