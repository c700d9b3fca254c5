package pulsar

import "slices"

// The properties that tell where a dead letter came from. All but the last are Pulsar's.
const (
	RealTopicProperty        = "REAL_TOPIC"
	RealSubscriptionProperty = "REAL_SUBSCRIPTION"
	OriginProperty           = "ORIGIN_MESSAGE_ID"
	// OldOriginProperty is a misspelling that Pulsar still writes for old readers.
	OldOriginProperty     = "ORIGIN_MESSAGE_IDY_TIME"
	DeliveryErrorProperty = "DELIVERY_ERROR"
)

// originAllowance fits in the room that pulsub's size limits leave below Google's.
const originAllowance = 8000

var originProperties = []string{RealTopicProperty, RealSubscriptionProperty, OriginProperty, OldOriginProperty, DeliveryErrorProperty}

// IsOriginProperty tells whether a name is one of those.
func IsOriginProperty(name string) bool { return slices.Contains(originProperties, name) }

// Exceeds tells whether the message is above a size limit. Its origin properties get an allowance on top,
// so that a message that was just within the limit still is as a dead letter.
func (m *Message) Exceeds(limit int) bool {
	size := m.Size()
	if size <= limit {
		return false
	}
	origin := 0
	for _, name := range originProperties {
		if value, has := m.Properties[name]; has {
			origin += len(name) + len(value)
		}
	}
	return size-min(origin, originAllowance) > limit
}
