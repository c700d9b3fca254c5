package sockets

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// burialPause follows a failure, so that a dead-letter topic that takes nothing causes no busy loop.
const burialPause = time.Second

// buryAll moves messages to the dead-letter topic, apart from the deliveries so that it delays none.
func (c *consumer) buryAll(ctx context.Context) {
	defer func() {
		if c.leaveDeadLetters != nil {
			c.leaveDeadLetters()
		}
	}()
	// Pulsar's consumer stays connected when a topic moves. Ours comes back, and must go on keeping its earlier letters.
	if metadata := c.Catalog; metadata.Sync(ctx) == nil {
		if topic := metadata.Target(c.spec.DeadLetters).Topic; topic != nil && metadata.Policies(topic).Inactive.After > 0 {
			_ = c.joinDeadLetters(ctx) // Without room there, other producers keep the topic.
		}
	}
	for {
		select {
		case first := <-c.dead:
			batch := []delivery{first}
			for range len(c.dead) {
				batch = append(batch, <-c.dead)
			}
			if err := c.bury(ctx, batch); err != nil && ctx.Err() == nil {
				c.Logger.Warn("cannot publish dead letters; they stay in their subscription and are tried again",
					"deadLetterTopic", c.spec.DeadLetters.String(), "subscription", c.spec.Subscription, "error", err)
				pause(ctx, burialPause)
			}
		case <-ctx.Done():
			return
		}
	}
}

// joinDeadLetters makes the consumer a producer of its dead-letter topic until it closes, as in Pulsar.
func (c *consumer) joinDeadLetters(ctx context.Context) error {
	if c.leaveDeadLetters != nil {
		return nil
	}
	leave, err := c.Relay.Attend(ctx, c.spec.DeadLetters, "", c.spec.Client)
	if err != nil {
		leave()
		return err
	}
	c.leaveDeadLetters = leave
	return nil
}

// bury acknowledges each message once its dead letter is durable, and gives the others back.
func (c *consumer) bury(ctx context.Context, batch []delivery) (failure error) {
	results, failure := c.publishLetters(ctx, batch)
	// One letter above the topic's maxMessageSize fails the whole call. Only the topic's owner knows the limit.
	if refusal, ok := errors.AsType[*pulsar.Error](failure); ok && refusal.Kind == pulsar.TooLarge && len(batch) > 1 {
		half := len(batch) / 2
		return cmp.Or(c.bury(ctx, batch[:half]), c.bury(ctx, batch[half:]))
	}
	for i, d := range batch {
		if i < len(results) && results[i].Err == nil {
			c.Ack(d.ID())
			continue
		}
		if c.Nack(d.ID()); failure == nil {
			failure = results[i].Err
		}
	}
	return failure
}

func (c *consumer) publishLetters(ctx context.Context, batch []delivery) ([]pulsar.SendResult, error) {
	if err := c.Relay.AutoCreateTopic(ctx, c.spec.DeadLetters); err != nil {
		return nil, err
	}
	if err := c.joinDeadLetters(ctx); err != nil {
		return nil, err
	}
	publication := &pulsar.Publication{Topic: c.spec.DeadLetters, Client: c.spec.Client}
	for _, d := range batch {
		publication.Messages = append(publication.Messages, c.letter(d))
	}
	return c.Relay.Publish(ctx, publication)
}

// letter is the message with Pulsar's properties about its origin.
func (c *consumer) letter(d delivery) *pulsar.Message {
	parent, _ := d.topic.Split()
	letter := &pulsar.Message{
		Payload: d.Payload, Key: d.Key, HasKey: d.HasKey, Attributes: d.Attributes, EventTime: d.EventTime, Producer: c.spec.Client.Name,
		Properties: map[string]string{
			pulsar.RealTopicProperty: parent.Partition(d.Partition).String(), pulsar.RealSubscriptionProperty: c.spec.Subscription,
			pulsar.OriginProperty: d.ID().String(), pulsar.OldOriginProperty: d.ID().String(),
		},
	}
	maps.DeleteFunc(letter.Properties, func(name, _ string) bool { _, taken := d.Attributes[name]; return taken })
	maps.Copy(letter.Properties, d.Properties) // A message that has died before keeps its first origin.
	return letter
}
