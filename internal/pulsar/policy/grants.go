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
	// SubscriptionAuthMode is the name of the policy that SubscriptionsNeedPrefix reads.
	SubscriptionAuthMode = "subscriptionAuthMode"

	// maxGrantsBytes bounds the names in one Grants, which every replica keeps in memory.
	maxGrantsBytes = 256 << 10
	maxRoleBytes   = 1024
)

// Grants map a role to its actions, or a subscription to the roles that may use it. They are a stored format.
type Grants map[string][]string

// WithActions returns a copy in which a role has exactly these actions.
func (g Grants) WithActions(role string, actions []string) (Grants, error) {
	return g.Without(role).Merged(Grants{role: actions}).OfActions()
}

// WithRoles returns a copy in which exactly these roles may use a subscription.
func (g Grants) WithRoles(subscription string, roles []string) (Grants, error) {
	if len(roles) == 0 {
		return g.Without(subscription), nil
	}
	return g.Without(subscription).Merged(Grants{subscription: roles}).OfRoles()
}

// OfActions checks grants of actions to roles, and sorts them.
func (g Grants) OfActions() (Grants, error) {
	return g.checked(CheckRole, func(action string) error {
		return checkWord("An action", action, []string{"produce", "consume", "functions", "sources", "sinks", "packages"})
	})
}

// OfRoles checks grants of subscriptions to roles, and sorts them.
func (g Grants) OfRoles() (Grants, error) { return g.checked(pulsar.CheckSubscriptionName, CheckRole) }

// Without returns a copy that lacks a key. It is never nil.
func (g Grants) Without(key string) Grants {
	changed := Grants{}
	maps.Copy(changed, g)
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

func (g Grants) checked(checkKey, checkValue func(string) error) (Grants, error) {
	size := 0
	for key, values := range g {
		size += len(key)
		if err := checkKey(key); err != nil {
			return nil, err
		}
		for _, value := range values {
			size += len(value)
			if err := checkValue(value); err != nil {
				return nil, err
			}
		}
	}
	if size > maxGrantsBytes {
		return nil, pulsar.Refuse(pulsar.Precondition, "The grants would have %d bytes; the limit is %d: revoke some first", size, maxGrantsBytes)
	}
	return Grants{}.Merged(g), nil
}

// CheckRole refuses a name that no role can have.
func CheckRole(role string) error {
	if role == "" || len(role) > maxRoleBytes || !utf8.ValidString(role) || strings.ContainsFunc(role, unicode.IsControl) {
		return pulsar.Refuse(pulsar.Precondition, "A role must be 1 to %d bytes of UTF-8, without control characters", maxRoleBytes)
	}
	return nil
}

// SubscriptionsNeedPrefix is Effective.SubscriptionPrefix, without the cost of resolving a namespace's other policies.
func SubscriptionsNeedPrefix(namespace Settings) bool {
	mode := namespace[SubscriptionAuthMode]
	return mode != nil && Resolve(Settings{SubscriptionAuthMode: mode}, nil).SubscriptionPrefix
}
