package policy

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	quotasKey = "backlog_quota_map"
	// oldDispatchKey is the old name of dispatchKey. Pulsar shows both.
	oldDispatchKey = "clusterDispatchRate"
	dispatchKey    = "topicDispatchRate"
)

// unshown are the keys that Pulsar leaves out while they are not set, though their routes show a value.
var unshown = []string{"max_topics_per_namespace", "dispatcherPauseOnAckStatePersistentEnabled"}

// Render gives a namespace's settings by their keys in Pulsar's object of policies.
func Render(settings Settings, cluster string) map[string]any {
	object := map[string]any{quotasKey: Quotas(settings, nil, OnNamespace, false)}
	for _, p := range Table {
		switch value := p.Read(settings, nil, OnNamespace, false); {
		case p.Key == "" || (settings[p.Name] == nil && slices.Contains(unshown, p.Key)):
		case p.perCluster && value == nil:
			object[p.Key] = struct{}{}
		case p.perCluster:
			object[p.Key] = map[string]json.RawMessage{cluster: value}
		case value != nil:
			object[p.Key] = value
		}
	}
	object[oldDispatchKey] = object[dispatchKey]
	return object
}

// ParseAll reads the object of policies that a namespace is created with, less the keys that are no Settings.
func ParseAll(object map[string]json.RawMessage, limits Limits) (settings Settings, warnings []string, err error) {
	values, err := byPolicy(object)
	if err != nil {
		return nil, nil, err
	}
	for _, p := range Table {
		value := values[p]
		if p.isLeftUnset(value) {
			continue
		}
		if p.Name == retentionName && isBlank(value) && !statesBothLimits(value) {
			warnings = append(warnings, "A retention without both of its limits counts as not set: give both as 0 to drop acknowledged messages")
			continue
		}
		if p.Text {
			value = []byte(stored[string](value))
		}
		change, err := p.Parse(value, OnNamespace, limits)
		if err == nil {
			settings, err = change.Apply(settings, nil)
		}
		if err != nil {
			return nil, nil, err
		}
		warnings = append(warnings, change.Warnings...)
	}
	return settings, warnings, nil
}

// isLeftUnset tells whether a value says nothing, or just what a namespace without the policy shows.
func (p *Policy) isLeftUnset(value json.RawMessage) bool {
	return slices.Contains([]string{"", "null", `""`}, string(value)) || (string(value) == p.Unset && !slices.Contains(unshown, p.Key))
}

// byPolicy finds each policy's value, and refuses a key that says something else.
func byPolicy(object map[string]json.RawMessage) (map[*Policy]json.RawMessage, error) {
	values := map[*Policy]json.RawMessage{}
	// In this order the old name of the dispatch rate comes first, so the new one wins.
	for _, key := range slices.Sorted(maps.Keys(object)) {
		value := object[key]
		at := slices.IndexFunc(Table, func(p *Policy) bool {
			return p.Key != "" && (p.Key == key || (p.Key == dispatchKey && key == oldDispatchKey))
		})
		var err error
		switch {
		case key == quotasKey:
			err = eachEntry(key, value, 2, func(variant string, value json.RawMessage) error {
				p, err := QuotaOfType(variant)
				values[p] = value
				return err
			})
		case at >= 0 && Table[at].perCluster:
			err = eachEntry(key, value, 1, func(_ string, value json.RawMessage) error {
				values[Table[at]] = value
				return nil
			})
		case at >= 0:
			values[Table[at]] = value
		case !isBlank(value):
			err = pulsar.Refuse(pulsar.Unsupported, "pulsub does not support the namespace policy %.60q, so nothing was created: leave it out", key)
		}
		if err != nil {
			return nil, err
		}
	}
	return values, nil
}

func eachEntry(key string, object json.RawMessage, most int, visit func(string, json.RawMessage) error) error {
	var entries map[string]json.RawMessage
	if json.Unmarshal(object, &entries) != nil || len(entries) > most {
		return pulsar.Refuse(pulsar.Invalid, "%s must be a JSON object with no more keys than %d", key, most)
	}
	for name, value := range entries {
		if err := visit(name, value); err != nil {
			return err
		}
	}
	return nil
}
