package topics

import (
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
)

// settleKind gives the properties of a subscription to add. It has one kind in all partitions. The namespace's
// default is only for one that is asked for as such: a client that connects could not read a direct one.
func (s *Service) settleKind(target catalog.Target, wanted pulsar.NewSubscription) (map[string]string, error) {
	var defaults map[string]string
	if !wanted.NonDurable && !wanted.Implicit {
		defaults = s.inherited(target.Name).Properties
	}
	if target.Topic != nil {
		for _, partition := range target.Topic.Partitions {
			found := catalog.SubscriptionOf(partition, wanted.Name)
			if found == nil {
				continue
			}
			if defaults = found.Properties; policy.Direct.IsOn(wanted.Properties, defaults) != policy.Direct.IsOn(defaults) {
				return nil, pulsar.Refuse(pulsar.Conflict, "Subscription %s exists already, with the other kind of managed and direct", wanted.Name)
			}
		}
	}
	properties := withKind(wanted.Properties, defaults)
	if wanted.NonDurable && policy.Direct.IsOn(properties) {
		return nil, pulsar.Refuse(pulsar.Precondition, "A direct subscription must be durable: pulsub cannot tell when Google's clients leave it")
	}
	return properties, nil
}
