package handlers

import (
	"slices"

	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
)

type topicRights struct {
	Administer bool `json:"administer"`
	Produce    bool `json:"produce"`
	Consume    bool `json:"consume"`
	// Subscriptions are those that the caller may use.
	Subscriptions []string `json:"subscriptions"`
}

// rights lets a page offer only what will be allowed.
func (a *API) rights(r *request) error {
	topic, err := r.topicParameter()
	if err != nil {
		return err
	}
	names, err := a.Topics.Subscriptions(r.ctx, topic)
	may := func(access auth.Access) bool { return a.Auth.OnTopic(r.caller(), topic, access) }
	return r.json(topicRights{
		Administer: may(auth.Administer), Produce: may(auth.Produce), Consume: may(auth.Read),
		Subscriptions: orEmpty(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !may(auth.Consume(name)) })),
	}, err)
}

// appliedPolicies gives in one reply what Pulsar's routes give one policy at a time.
func (a *API) appliedPolicies(r *request) error {
	name, err := r.topicParameter()
	if err != nil {
		return err
	}
	topic, inherited, err := a.Topics.Policies(r.ctx, name)
	if err != nil {
		return err
	}
	bounds, err := a.Topics.Bounds(r.ctx, topic)
	return r.json(policy.Applied(inherited.Shown(bounds), topic.Policies.Settings.Shown(bounds), bounds), err)
}
