// Package spec is what a worker is asked to do: its settings, their defaults and their bounds.
package spec

import (
	"strings"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// Kind is the direction in which a worker moves messages.
type Kind string

// The kinds of worker.
const (
	Publish Kind = "publish"
	Consume Kind = "consume"
)

// Acknowledge says when a consume worker acknowledges a message.
type Acknowledge string

// The adapter's modes.
const (
	// Never leaves a message to come again after its deadline.
	Never Acknowledge = "never"
	// Immediate acknowledges a message before it is handed over.
	Immediate Acknowledge = "immediate"
	// Transactional acknowledges a message once its receiver has committed it.
	Transactional Acknowledge = "transactional"
)

// The adapter's special values.
const (
	// Unlimited is S as a Limit or a TimeoutSeconds, and -1 as a PublishTimeoutSeconds.
	Unlimited = -1
	// NoWait as a Limit or a TimeoutSeconds takes what is ready, and waits for nothing.
	NoWait = 0
)

// Spec is a worker's settings, checked and with the defaults filled in. The other kind's fields are zero.
// Two specs that are == describe the same worker.
type Spec struct {
	Kind Kind
	// Topic may be empty: messages can name theirs, and a Google subscription knows its own.
	Topic string
	// Connection and Project choose among what the server's configuration names. Empty means the default.
	Connection         string
	Project            string
	LogicalMessageMode bool
	RetryDelayMs       int
	// RetryAttempts counts the tries after the first.
	RetryAttempts int

	// A publish worker's settings.

	CreateTopic          bool
	SubscriptionToCreate string
	FailOnError          bool
	MaxOutstanding       int
	// PublishTimeoutSeconds is positive or Unlimited.
	PublishTimeoutSeconds int
	// A batch leaves when it meets any of these three conditions.
	BatchCount    int
	BatchBytes    int
	BatchDelayMs  int
	ErrorTopic    string
	HashingScheme pulsar.HashingScheme

	// A consume worker's settings.

	Subscription                string
	CreateSubscription          bool
	SubscriptionDeadlineSeconds int
	Acknowledge                 Acknowledge
	// MessageDeadlineSeconds is positive, or -1 to keep the subscription's deadline.
	MessageDeadlineSeconds int
	PollCount              int
	// Limit and TimeoutSeconds are positive, NoWait or Unlimited.
	Limit               int
	TimeoutSeconds      int
	LogicalMessageCount int
	// LogicalMessageBytes is 0 for no condition on size.
	LogicalMessageBytes int
	// At most one of TargetTopic and Webhook is set. Webhook is a name in the server's configuration.
	TargetTopic     string
	Webhook         string
	DeadLetterTopic string
}

// IsPulsar tells whether a topic's name is Pulsar's. Any other is Google's.
func IsPulsar(topic string) bool { return strings.HasPrefix(topic, "persistent://") }

// HasTarget tells whether a consume worker delivers by itself, and not to callers of receive.
func (s *Spec) HasTarget() bool { return s.TargetTopic != "" || s.Webhook != "" }

// SetsFailuresAside tells whether the worker goes on past a message that cannot be published.
func (s *Spec) SetsFailuresAside() bool {
	return (s.Kind == Publish && !s.FailOnError) || s.DeadLetterTopic != ""
}

// RetryDelay is the wait before a retry.
func (s *Spec) RetryDelay() time.Duration { return time.Duration(s.RetryDelayMs) * time.Millisecond }

// BatchDelay is the longest that a message waits for its batch to fill.
func (s *Spec) BatchDelay() time.Duration { return time.Duration(s.BatchDelayMs) * time.Millisecond }

// PublishTimeout bounds the publishing of a message, if there is a bound.
func (s *Spec) PublishTimeout() (timeout time.Duration, bounded bool) {
	return seconds(s.PublishTimeoutSeconds)
}

// Timeout bounds the wait for a new message, if there is a bound.
func (s *Spec) Timeout() (timeout time.Duration, bounded bool) { return seconds(s.TimeoutSeconds) }

// MessageDeadline is the time to acknowledge a message in, if the spec sets one in place of the subscription's.
func (s *Spec) MessageDeadline() (deadline time.Duration, set bool) {
	return seconds(s.MessageDeadlineSeconds)
}

// SubscriptionDeadline is the acknowledgement deadline of a subscription that the worker creates.
func (s *Spec) SubscriptionDeadline() time.Duration {
	return time.Duration(s.SubscriptionDeadlineSeconds) * time.Second
}

func seconds(count int) (time.Duration, bool) {
	return time.Duration(max(count, 0)) * time.Second, count >= 0
}
