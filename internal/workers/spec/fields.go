package spec

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/workers/logical"
	"github.com/pulsub/pulsub/translate"
)

const (
	// maxDeadlineSeconds and minSubscriptionDeadlineSeconds are Google's bounds.
	maxDeadlineSeconds             = 600
	minSubscriptionDeadlineSeconds = 10
	maxWaitSeconds                 = 24 * 60 * 60
	maxOutstanding                 = 100_000
	maxLogicalBytes                = 64 << 20
	maxTextBytes                   = 8 << 10
)

// field is one key of a spec.
type field struct {
	key string
	// kind is empty for a key that both kinds have.
	kind Kind
	// initial is the default, as a user would write it.
	initial string
	value   value
}

// value reads and writes a field of one Spec.
type value interface {
	// set's error completes a sentence that begins with the setting's name.
	set(text string) error
	// get gives what JSON shows, or nil for nothing.
	get() any
}

// fields binds the keys to s, in the order in which they are shown.
func (s *Spec) fields() []field {
	unlimited, minusOne := []string{"S", "-1"}, []string{"-1", "S"}
	return []field{
		{"topic", "", "", text{&s.Topic, checkTopic}},
		{"connection", "", "", text{&s.Connection, nil}},
		{"project", "", "", text{&s.Project, checkProject}},

		{"createTopic", Publish, "true", truth{&s.CreateTopic}},
		{"subscriptionToCreate", Publish, "", text{&s.SubscriptionToCreate, nil}},
		{"failOnError", Publish, "false", truth{&s.FailOnError}},
		{"maxOutstanding", Publish, "1000", number{&s.MaxOutstanding, 2, maxOutstanding, nil}},
		{"publishTimeoutSeconds", Publish, "60", number{&s.PublishTimeoutSeconds, 1, maxWaitSeconds, minusOne}},
		{"batchCount", Publish, "100", number{&s.BatchCount, 1, translate.MaxRequestMessages, nil}},
		{"batchBytes", Publish, "1000000", number{&s.BatchBytes, 1, translate.MaxRequestBytes, nil}},
		{"batchDelayMs", Publish, "10", number{&s.BatchDelayMs, 0, 600_000, nil}},
		{"errorTopic", Publish, "", text{&s.ErrorTopic, checkTopic}},
		{"hashingScheme", Publish, "JavaStringHash", hashing{&s.HashingScheme}},

		{"subscription", Consume, "", text{&s.Subscription, nil}},
		{"createSubscription", Consume, "false", truth{&s.CreateSubscription}},
		{"subscriptionDeadlineSeconds", Consume, "10", number{&s.SubscriptionDeadlineSeconds, minSubscriptionDeadlineSeconds, maxDeadlineSeconds, nil}},
		{"acknowledge", Consume, "never", mode{&s.Acknowledge}},
		{"messageDeadlineSeconds", Consume, "-1", number{&s.MessageDeadlineSeconds, 1, maxDeadlineSeconds, minusOne[:1]}},
		{"pollCount", Consume, "1", number{&s.PollCount, 1, translate.MaxRequestMessages, nil}},
		{"limit", Consume, "1", number{&s.Limit, 0, math.MaxInt32, unlimited}},
		{"timeoutSeconds", Consume, "S", number{&s.TimeoutSeconds, 0, maxWaitSeconds, unlimited}},
		{"targetTopic", Consume, "", text{&s.TargetTopic, checkTopic}},
		{"webhook", Consume, "", text{&s.Webhook, checkWebhook}},
		{"deadLetterTopic", Consume, "", text{&s.DeadLetterTopic, checkTopic}},

		{"logicalMessageMode", "", "false", truth{&s.LogicalMessageMode}},
		{"logicalMessageCount", Consume, "1", number{&s.LogicalMessageCount, 1, logical.MaxMessages, nil}},
		{"logicalMessageBytes", Consume, "0", number{&s.LogicalMessageBytes, 0, maxLogicalBytes, nil}},
		{"retryDelayMs", "", "1000", number{&s.RetryDelayMs, 0, 3_600_000, nil}},
		{"retryAttempts", "", "5", number{&s.RetryAttempts, 0, 1_000_000, nil}},
	}
}

func (f field) belongsTo(kind Kind) bool { return f.kind == "" || f.kind == kind }

type text struct {
	to    *string
	check func(string) error
}

func (t text) set(given string) error {
	switch {
	case len(given) > maxTextBytes:
		return fmt.Errorf("is longer than the limit of %d bytes", maxTextBytes)
	case strings.ContainsRune(given, 0) || strings.ToValidUTF8(given, "") != given:
		return errors.New("must be UTF-8 text without NUL characters")
	}
	if *t.to = given; given == "" || t.check == nil {
		return nil
	}
	return t.check(given)
}

func (t text) get() any {
	if *t.to == "" {
		return nil
	}
	return *t.to
}

type truth struct{ to *bool }

func (t truth) set(given string) error {
	if *t.to = strings.EqualFold(given, "true"); !*t.to && !strings.EqualFold(given, "false") {
		return fmt.Errorf("must be true or false, not %.60q", given)
	}
	return nil
}

func (t truth) get() any { return *t.to }

type number struct {
	to          *int
	least, most int
	// special are the spellings of -1, if the field takes it. The first is the one shown.
	special []string
}

func (n number) set(given string) error {
	for _, spelling := range n.special {
		if strings.EqualFold(given, spelling) {
			*n.to = Unlimited
			return nil
		}
	}
	parsed, err := strconv.Atoi(given)
	if err != nil || parsed < n.least || parsed > n.most {
		alternative := ""
		if len(n.special) > 0 {
			alternative = n.special[0] + " or "
		}
		return fmt.Errorf("must be %sa whole number from %d to %d, not %.60q", alternative, n.least, n.most, given)
	}
	*n.to = parsed
	return nil
}

func (n number) get() any {
	if *n.to == Unlimited && len(n.special) > 0 && n.special[0] == "S" {
		return "S"
	}
	return *n.to
}

type mode struct{ to *Acknowledge }

func (m mode) set(given string) error {
	if *m.to = Acknowledge(strings.ToLower(given)); *m.to != Never && *m.to != Immediate && *m.to != Transactional {
		return fmt.Errorf("must be never, immediate or transactional, not %.60q", given)
	}
	return nil
}

func (m mode) get() any { return *m.to }

type hashing struct{ to *pulsar.HashingScheme }

func (h hashing) set(given string) (err error) {
	if *h.to, err = pulsar.ParseHashingScheme(given); err != nil {
		return fmt.Errorf("must be JavaStringHash or Murmur3_32Hash, not %.60q", given)
	}
	return nil
}

func (h hashing) get() any { return h.to.String() }
