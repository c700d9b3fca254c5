package spec

import "fmt"

func (b *builder) checkPublish() error {
	switch {
	case b.BatchCount >= b.MaxOutstanding:
		return refuse("%s must be below %s: set a lower batchCount or a higher maxOutstanding",
			b.describe("batchCount", b.BatchCount), b.describe("maxOutstanding", b.MaxOutstanding))
	case b.PublishTimeoutSeconds != Unlimited && b.BatchDelayMs >= b.PublishTimeoutSeconds*1000:
		return refuse("%s must be shorter than %s, or a lone message would always time out",
			b.describe("batchDelayMs", b.BatchDelayMs), b.describe("publishTimeoutSeconds", b.PublishTimeoutSeconds))
	case b.SubscriptionToCreate == "":
		return nil
	case b.Topic == "":
		return refuse("%s has no effect without a topic", b.name("subscriptionToCreate"))
	}
	return b.named("subscriptionToCreate", checkSubscription(b.Topic, b.SubscriptionToCreate))
}

func (b *builder) checkConsume() error {
	switch {
	case b.Subscription == "":
		return refuse("subscription (-S) is missing: it says what to consume")
	case b.CreateSubscription && b.Topic == "":
		return refuse("%s needs the topic (-TP) to subscribe to", b.name("createSubscription"))
	}
	if err := b.named("subscription", checkSubscription(b.Topic, b.Subscription)); err != nil {
		return err
	}
	if err := b.checkTarget(); err != nil {
		return err
	}
	return b.checkEffects()
}

func (b *builder) checkTarget() error {
	switch {
	case !b.HasTarget():
		return nil
	case b.TargetTopic != "" && b.Webhook != "":
		return refuse("targetTopic and webhook are both set, and a worker has one target")
	case b.Acknowledge != Transactional:
		return refuse("%s must be transactional with a target: a message is acknowledged once its target has it", b.name("acknowledge"))
	case b.Topic != "" && b.TargetTopic == b.Topic:
		return refuse("targetTopic is the worker's own topic, so each message would go round for ever")
	case b.Topic != "" && b.DeadLetterTopic == b.Topic:
		return refuse("deadLetterTopic is the worker's own topic, so a failing message would go round for ever")
	}
	return nil
}

// checkEffects lets a default pass, since a spec that was read back names every key.
func (b *builder) checkEffects() error {
	isGoogle := func(topic string) bool { return topic != "" && !IsPulsar(topic) }
	usesGoogle := !IsPulsar(b.Topic) || isGoogle(b.TargetTopic) || isGoogle(b.DeadLetterTopic)
	for _, rule := range []struct {
		key       string
		effective bool
		when      string
	}{
		{"subscriptionDeadlineSeconds", b.CreateSubscription, "without createSubscription (-CS); messageDeadlineSeconds (-MD) works on any subscription"},
		{"logicalMessageCount", b.LogicalMessageMode, "without logicalMessageMode (-LMM)"},
		{"logicalMessageBytes", b.LogicalMessageMode, "without logicalMessageMode (-LMM)"},
		{"deadLetterTopic", b.HasTarget(), "without a targetTopic or a webhook"},
		{"timeoutSeconds", !b.HasTarget(), "with a target, where the worker waits for ever"},
		{"connection", usesGoogle, "on a persistent:// topic, whose cluster decides where it lives"},
		{"project", usesGoogle, "on a persistent:// topic, whose cluster decides where it lives"},
	} {
		field, _ := b.field(rule.key)
		if value := field.value.get(); !rule.effective && value != nil && fmt.Sprint(value) != field.initial {
			return refuse("%s has no effect %s", b.name(rule.key), rule.when)
		}
	}
	return nil
}

func (b *builder) named(key string, err error) error {
	if err != nil {
		return refuse("%s %v", b.name(key), err)
	}
	return nil
}
