package policy

import (
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	// NoAuthentication is why permissions are stored only.
	NoAuthentication = "this server does not authenticate its callers yet"

	// maxGrantsBytes bounds the names in one Grants, which every replica keeps in memory.
	maxGrantsBytes = 256 << 10
	maxRoleBytes   = 1024
)

// Grants map a role to its actions, or a subscription to the roles that may use it. They are a stored format.
type Grants map[string][]string

// WithActions returns a copy in which a role has exactly these actions.
func (g Grants) WithActions(role string, actions []string) (Grants, error) {
	actions, err := checkWords("An action", actions, []string{"produce", "consume", "functions", "sources", "sinks", "packages"})
	if err == nil {
		err = checkRole(role)
	}
	if err != nil {
		return nil, err
	}
	return g.with(role, actions)
}

// WithRoles returns a copy in which exactly these roles may use a subscription.
func (g Grants) WithRoles(subscription string, roles []string) (Grants, error) {
	if len(roles) == 0 {
		return g.Without(subscription), nil
	}
	for _, role := range roles {
		if err := checkRole(role); err != nil {
			return nil, err
		}
	}
	return g.with(subscription, slices.Compact(slices.Sorted(slices.Values(roles))))
}

// Without returns a copy that lacks a key. It is never nil.
func (g Grants) Without(key string) Grants {
	changed := Grants{}.Merged(g)
	delete(changed, key)
	return changed
}

// Merged returns what either grants. It is never nil.
func (g Grants) Merged(other Grants) Grants {
	merged := Grants{}
	maps.Copy(merged, g)
	for key, values := range other {
		merged[key] = append([]string{}, slices.Compact(slices.Sorted(slices.Values(slices.Concat(g[key], values))))...)
	}
	return merged
}

func (g Grants) with(key string, values []string) (Grants, error) {
	changed := Grants{}
	maps.Copy(changed, g)
	changed[key] = values
	size := 0
	for key, values := range changed {
		size += len(key) + len(strings.Join(values, ","))
	}
	if size > maxGrantsBytes {
		return nil, pulsar.Refuse(pulsar.Precondition, "The grants would have %d bytes; the limit is %d: revoke some first", size, maxGrantsBytes)
	}
	return changed, nil
}

func checkRole(role string) error {
	if role == "" || len(role) > maxRoleBytes || !utf8.ValidString(role) || strings.ContainsFunc(role, unicode.IsControl) {
		return pulsar.Refuse(pulsar.Precondition, "A role must be 1 to %d bytes of UTF-8, without control characters", maxRoleBytes)
	}
	return nil
}
