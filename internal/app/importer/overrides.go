package importer

import (
	"slices"

	"github.com/pulsub/pulsub/internal/pulsar/policy"
)

// override is a topic's own value of a policy on the source. Until the target has it, the value that it overrides is
// not copied: a namespace's TTL of a minute would expire the messages of a topic that has switched it off.
type override struct {
	topic string
	// isPlaced is set by its topic's job, and read by that job and by later phases.
	isPlaced bool
}

// overridesOf notes the values that count among a topic's own, none of them placed yet.
func overridesOf(t *topicMove) map[slot]*override {
	overrides := map[slot]*override{}
	for at := range t.source.policies {
		_, hasOwn := t.source.policies[slot{at.Policy, policy.OnTopic}]
		if at.StoredOnly == "" && (at.scope == policy.OnTopic || !hasOwn) {
			overrides[at] = &override{topic: t.String()}
		}
	}
	return overrides
}

// overridesIn lists what stands in front of a namespace's value. A topic that could not be read may override
// anything, and holds back the values that would drop its messages.
func overridesIn(n *namespaceMove, at slot, value []byte) (overrides []*override) {
	drops := at.deletes(value) || (at.Name == "deduplication" && string(value) == "true")
	for _, t := range n.topics {
		if !t.isRead() && drops {
			overrides = append(overrides, &override{topic: t.String()})
		}
		overrides = append(overrides, t.overrides[slot{at.Policy, policy.OnTopic}], t.overrides[slot{at.Policy, policy.OnTopicGlobally}])
	}
	return slices.DeleteFunc(overrides, func(o *override) bool { return o == nil })
}

// unplaced names the topics whose override the target lacks.
func unplaced(overrides []*override) (topics []string) {
	for _, o := range overrides {
		if !o.isPlaced {
			topics = append(topics, o.topic)
		}
	}
	slices.Sort(topics)
	return topics
}
