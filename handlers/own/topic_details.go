package own

import (
	"slices"

	"github.com/pulsub/pulsub/handlers/rest"
	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/pulsar"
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
func (a *routes) rights(r *rest.Request, topic pulsar.Topic) error {
	names, err := a.Topics.Subscriptions(r.Ctx, topic)
	may := func(access auth.Access) bool { return a.Auth.OnTopic(r.Caller(), topic, access) }
	return r.JSON(topicRights{
		Administer: may(auth.Administer), Produce: may(auth.Produce), Consume: may(auth.Read),
		Subscriptions: rest.OrEmpty(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !may(auth.Consume(name)) })),
	}, err)
}

// appliedPolicies gives in one reply what Pulsar's routes give one policy at a time.
func (a *routes) appliedPolicies(r *rest.Request, name pulsar.Topic) error {
	topic, inherited, err := a.Topics.Policies(r.Ctx, name)
	if err != nil {
		return err
	}
	bounds, err := a.Topics.Bounds(r.Ctx, topic)
	return r.JSON(policy.Applied(inherited.Shown(bounds), topic.Policies.Settings.Shown(bounds), bounds), err)
}
