// Package stats measures traffic, and holds Pulsar's statistics objects.
package stats

import "time"

// RateWindow is the time over which rates are averaged.
const RateWindow = 10 * time.Second

const windowSeconds = int64(RateWindow / time.Second)

// Meter counts messages and bytes. The zero Meter is ready; its owner guards it.
type Meter struct {
	Messages, Bytes int64
	// buckets are made at the first message, because most meters never see one.
	buckets *[windowSeconds]bucket
}

type bucket struct{ second, messages, bytes int64 }

// Add counts traffic that happened now.
func (m *Meter) Add(now time.Time, messages, bytes int64) {
	m.Messages += messages
	m.Bytes += bytes
	if m.buckets == nil {
		m.buckets = new([windowSeconds]bucket)
	}
	second := now.Unix()
	b := &m.buckets[second%windowSeconds]
	if b.second != second {
		*b = bucket{second: second}
	}
	b.messages += messages
	b.bytes += bytes
}

// Rates are messages and bytes a second, over this second so far and the nine before it.
func (m *Meter) Rates(now time.Time) (messages, bytes Float) {
	if m.buckets == nil {
		return 0, 0
	}
	for _, b := range m.buckets {
		if now.Unix()-b.second < windowSeconds {
			messages += Float(b.messages)
			bytes += Float(b.bytes)
		}
	}
	seconds := Float(windowSeconds-1) + Float(now.Nanosecond())/1e9
	return messages / seconds, bytes / seconds
}

// AverageSize is that of the messages in the rate window, or when there are none, of all that were counted.
func (m *Meter) AverageSize(now time.Time) Float {
	if messages, bytes := m.Rates(now); messages > 0 {
		return bytes / messages
	}
	if m.Messages > 0 {
		return Float(m.Bytes) / Float(m.Messages)
	}
	return 0
}
