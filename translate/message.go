package translate

import (
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// OrderingKey is on every message. A Google topic holds one partition, so one key orders it all.
const OrderingKey = "pulsub"

// pulsub's own attributes. The first three are on every message. Times are Unix milliseconds.
const (
	attrTag       = "pulsub.tag"
	attrPosition  = "pulsub.pos"
	attrTime      = "pulsub.time"
	attrKey       = "pulsub.key"
	attrProducer  = "pulsub.producer"
	attrSequence  = "pulsub.seq"
	attrEventTime = "pulsub.event"
	attrDeliverAt = "pulsub.deliver"

	ownPrefix    = "pulsub."
	googlePrefix = "goog"
	// escapePrefix goes before a property name that cannot be an attribute's as it is.
	escapePrefix = "pulsub.p."

	tagLength = 10
)

// ToPubSub gives the message that stores e in the topic. It shares e's payload.
// Google takes it if CheckMessage does.
func ToPubSub(topicID string, e *pulsar.Entry) *pubsubpb.PubsubMessage {
	attributes := make(map[string]string, len(e.Properties)+7)
	for name, value := range e.Properties {
		if isReserved(name) {
			name = escapePrefix + name
		}
		attributes[name] = value
	}
	attributes[attrTag] = tag(topicID)
	attributes[attrPosition] = e.Position.String()
	attributes[attrTime] = strconv.FormatInt(e.PublishTime.UnixMilli(), 10)
	if e.HasKey {
		attributes[attrKey] = e.Key
	}
	if e.Producer != "" {
		attributes[attrProducer] = e.Producer
	}
	if e.SequenceID != nil {
		attributes[attrSequence] = strconv.FormatInt(*e.SequenceID, 10)
	}
	if !e.DeliverAt.IsZero() {
		attributes[attrDeliverAt] = strconv.FormatInt(e.DeliverAt.UnixMilli(), 10)
	}
	if !e.EventTime.IsZero() {
		attributes[attrEventTime] = strconv.FormatInt(e.EventTime.UnixMilli(), 10)
	}
	key := OrderingKey
	if e.Lane != 0 {
		key += "-" + strconv.Itoa(e.Lane)
	}
	return &pubsubpb.PubsubMessage{Data: e.Payload, Attributes: attributes, OrderingKey: key}
}

// FromPubSub reads a message that arrived from the topic. The entry shares m's memory.
//
// A message that ToPubSub did not make for this topic is foreign. It has no position, its attributes
// are its properties, its ordering key is its key, and its publish time is Google's.
func FromPubSub(topicID string, m *pubsubpb.PubsubMessage) (entry pulsar.Entry, foreign bool) {
	if own, ok := ownEntry(topicID, m); ok {
		return own, false
	}
	return pulsar.Entry{
		Message: pulsar.Message{
			Payload:    m.GetData(),
			Key:        m.GetOrderingKey(),
			HasKey:     m.GetOrderingKey() != "",
			Properties: m.GetAttributes(),
		},
		PublishTime: time.UnixMilli(m.GetPublishTime().AsTime().UnixMilli()),
	}, true
}

func ownEntry(topicID string, m *pubsubpb.PubsubMessage) (pulsar.Entry, bool) {
	attributes := m.GetAttributes()
	if attributes[attrTag] != tag(topicID) {
		return pulsar.Entry{}, false
	}
	position, positionErr := pulsar.ParsePosition(attributes[attrPosition])
	published, timeErr := strconv.ParseInt(attributes[attrTime], 10, 64)
	if positionErr != nil || timeErr != nil || position.Ledger < 0 || position.Entry < 0 {
		return pulsar.Entry{}, false
	}
	entry := pulsar.Entry{Position: position, PublishTime: time.UnixMilli(published)}
	entry.Payload = m.GetData()
	for name, value := range attributes {
		if err := readAttribute(&entry.Message, name, value); err != nil {
			return pulsar.Entry{}, false
		}
	}
	return entry, true
}

// readAttribute skips a reserved name that it does not know, which leaves later releases room for more.
func readAttribute(m *pulsar.Message, name, value string) error {
	switch name {
	case attrKey:
		m.Key, m.HasKey = value, true
	case attrProducer:
		m.Producer = value
	case attrSequence:
		sequence, err := strconv.ParseInt(value, 10, 64)
		m.SequenceID = &sequence
		return err
	case attrEventTime:
		millis, err := strconv.ParseInt(value, 10, 64)
		m.EventTime = time.UnixMilli(millis)
		return err
	case attrDeliverAt:
		millis, err := strconv.ParseInt(value, 10, 64)
		m.DeliverAt = time.UnixMilli(millis)
		return err
	default:
		if property, escaped := strings.CutPrefix(name, escapePrefix); escaped || !isReserved(name) {
			if m.Properties == nil {
				m.Properties = make(map[string]string)
			}
			m.Properties[property] = value
		}
	}
	return nil
}

// tag is the end of the topic id's hash. It keeps a message that was copied from another topic,
// attributes and all, from claiming a position in this one.
func tag(topicID string) string {
	return topicID[max(0, len(topicID)-tagLength):]
}

func isReserved(name string) bool {
	return name == "" || strings.HasPrefix(name, ownPrefix) ||
		len(name) >= len(googlePrefix) && strings.EqualFold(name[:len(googlePrefix)], googlePrefix)
}
