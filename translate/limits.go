package translate

import (
	"fmt"
	"unicode/utf8"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// Google's limits on one publish request.
const (
	MaxRequestBytes    = 10_000_000
	MaxRequestMessages = 1000
)

// The limits on one message. They follow from Google's.
const (
	// MaxProperties leaves 10 of Google's 100 attributes to pulsub.
	MaxProperties        = 90
	MaxPropertyNameBytes = 256
	// MaxReservedNameBytes is for a property name that is stored escaped.
	MaxReservedNameBytes  = MaxPropertyNameBytes - len(escapePrefix)
	MaxPropertyValueBytes = 1024
	MaxKeyBytes           = 1024
	MaxProducerNameBytes  = 1024
	// MaxMessageBytes bounds Message.Size. The rest of a request is for pulsub's attributes and framing.
	MaxMessageBytes = MaxRequestBytes - 10_000
)

// Upper bounds on what a message takes in a request, beyond its own bytes.
const (
	messageOverhead  = 320 // pulsub's attributes, the ordering key and their framing
	propertyOverhead = 20  // the escape prefix and framing
)

// LimitError says why Google could not store a message. Its text is meant for the producer.
type LimitError struct {
	reason string
}

func (e *LimitError) Error() string { return e.reason }

// CheckMessage returns a *LimitError if m cannot be stored. A message that passes fits alone in a request.
func CheckMessage(m *pulsar.Message) error {
	if count := len(m.Properties); count > MaxProperties {
		return limitErrorf("the message has %d properties, and the limit is %d", count, MaxProperties)
	}
	for name, value := range m.Properties {
		if err := checkProperty(name, value); err != nil {
			return err
		}
	}
	if !fits(m.Key, MaxKeyBytes) {
		return textError("the key", m.Key, MaxKeyBytes)
	}
	if !fits(m.Producer, MaxProducerNameBytes) {
		return textError("the producer name", m.Producer, MaxProducerNameBytes)
	}
	if size := m.Size(); size > MaxMessageBytes {
		return limitErrorf("the message (payload, key and properties) is %d bytes, and the limit is %d", size, MaxMessageBytes)
	}
	return nil
}

// RequestBytes is at least the number of bytes that m adds to a publish request.
func RequestBytes(m *pulsar.Message) int {
	return m.Size() + len(m.Producer) + len(m.Properties)*propertyOverhead + messageOverhead
}

func checkProperty(name, value string) error {
	kind, nameLimit := "property", MaxPropertyNameBytes
	if isReserved(name) {
		kind, nameLimit = "reserved property", MaxReservedNameBytes
	}
	if !fits(name, nameLimit) {
		return textError(fmt.Sprintf("the %s name %.40q", kind, name), name, nameLimit)
	}
	if !fits(value, MaxPropertyValueBytes) {
		return textError(fmt.Sprintf("the value of property %.40q", name), value, MaxPropertyValueBytes)
	}
	return nil
}

func fits(text string, limit int) bool {
	return len(text) <= limit && utf8.ValidString(text)
}

func textError(what, text string, limit int) error {
	if len(text) > limit {
		return limitErrorf("%s is %d bytes, and the limit is %d", what, len(text), limit)
	}
	return limitErrorf("%s is not valid UTF-8: encode it as text, or move it to the payload", what)
}

func limitErrorf(format string, args ...any) error {
	return &LimitError{reason: fmt.Sprintf(format, args...)}
}
