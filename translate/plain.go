package translate

import (
	"maps"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// PlainAttributes are a message's on a Google topic that is not pulsub's: its properties, and its event time if it has one.
func PlainAttributes(m *pulsar.Message) map[string]string {
	if m.EventTime.IsZero() {
		return m.Properties
	}
	attributes := make(map[string]string, len(m.Properties)+2)
	maps.Copy(attributes, m.Properties)
	writeEventTime(m.EventTime, func(name, value string) { attributes[name] = value })
	return attributes
}

// Enveloped gives a message that such a topic takes whatever its key and properties are: they are spelled as on pulsub's own.
func Enveloped(m *pulsar.Message) pulsar.Message {
	out := &pubsubpb.PubsubMessage{Data: m.Payload, Attributes: map[string]string{}}
	writeUserFields(out, &pulsar.Message{Key: m.Key, HasKey: m.HasKey, Properties: m.Properties, Attributes: m.Attributes})
	key, hasKey := out.GetAttributes()[attrKey]
	return pulsar.Message{Payload: out.GetData(), Properties: out.GetAttributes(), Key: key, HasKey: hasKey, EventTime: m.EventTime}
}
