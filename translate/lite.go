package translate

import (
	"crypto/sha256"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// The years that Lite takes as an event time.
const firstLiteYear, lastLiteYear = 1, 9999

type liteAttributes = map[string]*pubsublitepb.AttributeValues

// ToLite gives the message that stores e on Lite. It shares e's payload, and leaves out its position,
// for which the offset stands. Lite takes it if CheckLiteMessage does.
func ToLite(e *pulsar.Entry) *pubsublitepb.PubSubMessage {
	m := &pubsublitepb.PubSubMessage{Data: e.Payload, Attributes: make(liteAttributes, len(e.Properties)+len(e.Attributes)+3)}
	set := func(name, value string) { m.Attributes[name] = oneValue(value) }
	for name, value := range e.Properties {
		set(escape(name), value)
	}
	for name, values := range e.Attributes {
		m.Attributes[escape(name)] = &pubsublitepb.AttributeValues{Values: values}
	}
	writeOwnAttributes(e, set)
	if e.Producer != "" {
		set(attrProducer, e.Producer)
	}
	if e.HasKey {
		if m.Key = []byte(e.Key); e.Key == "" {
			set(attrKey, "") // Lite does not tell the empty key from none.
		}
	}
	if !e.EventTime.IsZero() {
		if year := e.EventTime.UTC().Year(); firstLiteYear <= year && year <= lastLiteYear {
			m.EventTime = timestamppb.New(e.EventTime)
		} else {
			writeEventTime(e.EventTime, set)
		}
	}
	return m
}

// oneValue makes the attribute and its list of values in one allocation.
func oneValue(value string) *pubsublitepb.AttributeValues {
	both := &struct {
		attribute pubsublitepb.AttributeValues
		values    [1][]byte
	}{}
	both.values[0] = []byte(value)
	both.attribute.Values = both.values[:]
	return &both.attribute
}

// FromLite reads a message that arrived from Lite. The entry shares m's memory, and has the offset as Position.Entry.
//
// A message that ToLite did not make has all its attributes as they are, and Lite's publish time.
func FromLite(m *pubsublitepb.SequencedMessage) pulsar.Entry {
	message := m.GetMessage()
	entry, own := ownLiteEntry(message.GetAttributes())
	if !own {
		entry = pulsar.Entry{PublishTime: time.UnixMilli(m.GetPublishTime().AsTime().UnixMilli())}
		for name, attribute := range message.GetAttributes() {
			addAttribute(&entry.Message, name, attribute.GetValues())
		}
	}
	entry.Position.Entry, entry.Payload = m.GetCursor().GetOffset(), message.GetData()
	if key := message.GetKey(); len(key) > 0 {
		entry.Key, entry.HasKey = string(key), true
	}
	if at := message.GetEventTime(); at != nil {
		entry.EventTime = time.Unix(at.GetSeconds(), int64(at.GetNanos()))
	}
	return entry
}

func ownLiteEntry(attributes liteAttributes) (entry pulsar.Entry, own bool) {
	for name, attribute := range attributes {
		values := attribute.GetValues()
		if property, escaped := strings.CutPrefix(name, escapePrefix); escaped || !strings.HasPrefix(name, ownPrefix) {
			if escaped != isReserved(property) {
				return entry, false // ToLite spells no name so, and two such could stand for one property.
			}
			addAttribute(&entry.Message, property, values)
			continue
		}
		if len(values) != 1 || !utf8.Valid(values[0]) {
			return entry, false
		}
		if name == attrTime {
			millis, err := strconv.ParseInt(string(values[0]), 10, 64)
			if err != nil {
				return entry, false
			}
			entry.PublishTime, own = time.UnixMilli(millis), true
		} else if readAttribute(&entry.Message, name, string(values[0])) != nil {
			return entry, false
		}
	}
	if nanos := attributes[attrEventNanos].GetValues(); len(nanos) == 1 && addEventNanos(&entry.Message, string(nanos[0])) != nil {
		return entry, false
	}
	return entry, own
}

// addAttribute makes a property of what can be one.
func addAttribute(m *pulsar.Message, name string, values [][]byte) {
	if len(values) == 1 && utf8.Valid(values[0]) {
		addProperty(m, name, string(values[0]))
		return
	}
	if m.Attributes == nil {
		m.Attributes = make(map[string][][]byte)
	}
	m.Attributes[name] = values
}

// LitePartition is where Lite's own clients send a key that is not empty: its SHA-256, as a big-endian
// number, modulo the partition count.
func LitePartition(key string, partitions int) int {
	var rest uint64
	for _, digit := range sha256.Sum256([]byte(key)) {
		rest = (rest<<8 | uint64(digit)) % uint64(partitions)
	}
	return int(rest)
}
