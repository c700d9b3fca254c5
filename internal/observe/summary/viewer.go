package summary

import (
	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// PartitionReports says what a caller may see: the topics whose statistics it may read, the workers of the tenants that it
// administers, and as a superuser the servers too.
type Sight struct {
	Rights auth.Rights
	Caller auth.Caller
}

func (s Sight) seesServers() bool           { return s.Caller.Superuser }
func (s Sight) seesTenant(name string) bool { return s.Rights.Administers(s.Caller, name) }

func (s Sight) seesNamespace(name pulsar.Namespace) bool {
	return s.Rights.OnNamespace(s.Caller, name, auth.Look)
}

func (s Sight) seesTopic(name pulsar.Topic) bool { return s.Rights.OnTopic(s.Caller, name, auth.Look) }

// visible is in order of name.
func (s *Survey) visible(sight Sight) []*Topic {
	topics := make([]*Topic, 0, len(s.Topics))
	for i := range s.Topics {
		if t := &s.Topics[i]; sight.seesTopic(t.Meta.Name) {
			topics = append(topics, t)
		}
	}
	return topics
}
