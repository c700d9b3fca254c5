package sockets

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"github.com/pulsub/pulsub/internal/broker/dispatch"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/translate"
)

// ConsumerSpec describes a consumer.
type ConsumerSpec struct {
	Subscription string
	// Earliest and NonDurable count only if the subscription has to be created.
	Earliest, NonDurable bool
	// Options has a Window of zero in pull mode.
	dispatch.Options
	// A message that has come back more than MaxRedeliveries times goes to DeadLetters. Zero stands for never.
	MaxRedeliveries int
	DeadLetters     pulsar.Topic
}

func (c *ConsumerSpec) pulls() bool { return c.Window == 0 }

// delivery is a message with the name that its consumer subscribed to.
type delivery struct {
	pulsar.Delivery
	topic pulsar.Topic
}

// source is a subscription as one consumer sees it: on a topic of this replica, on one of another, or on
// several. One goroutine calls next. The methods mean what dispatch.Consumer's do.
type source interface {
	next(ctx context.Context) ([]delivery, error)
	Permit(messages int)
	Ack(id pulsar.MessageID)
	Nack(id pulsar.MessageID)
	AtEnd() bool
	// unsubscribe disconnects, and deletes the subscription unless another consumer is connected.
	unsubscribe(ctx context.Context) error
	Close()
}

// consumer turns a client's commands into calls of a source, and its deliveries into frames.
type consumer struct {
	*Service
	source
	spec         ConsumerSpec
	unsubscribed atomic.Bool
	dead         chan delivery
	// leaveDeadLetters is set while the consumer is a producer of its dead-letter topic. Only buryAll uses it.
	leaveDeadLetters func()
}

// OpenConsumer connects a consumer to one topic, and creates the topic and the subscription if they are missing.
func (s *Service) OpenConsumer(ctx context.Context, topic pulsar.Topic, spec ConsumerSpec) (Session, error) {
	from, err := s.openLocal(ctx, topic, spec)
	if err != nil {
		return nil, err
	}
	return &consumer{Service: s, source: from, spec: spec}, nil
}

func (c *consumer) Serve(ctx context.Context, conn *Conn) {
	ctx, stop := context.WithCancel(ctx)
	var burying sync.WaitGroup
	if c.spec.MaxRedeliveries > 0 {
		c.dead = make(chan delivery, MaxQueue)
		burying.Go(func() { c.buryAll(ctx) })
	}
	conn.converse(ctx, c)
	stop()
	burying.Wait()
}

func (c *consumer) hear(ctx context.Context, conn *Conn, frame []byte) error {
	given, err := parseCommand(frame)
	if err != nil {
		return err
	}
	switch given.Type {
	case typeIsEnd:
		return conn.send(ctx, endFrame{!c.unsubscribed.Load() && c.AtEnd()})
	case typePermit:
		messages, err := given.PermitMessages.Int64()
		if err != nil {
			return pulsar.Refuse(pulsar.Invalid, "A permit needs permitMessages, a whole number")
		}
		if c.spec.pulls() && messages > 0 {
			c.Permit(int(min(messages, math.MaxInt32)))
		}
		return nil
	case typeUnsubscribe:
		if c.unsubscribed.Swap(true) {
			return nil
		}
		return c.unsubscribe(ctx)
	}
	id, err := translate.DecodeID(given.MessageID)
	switch {
	case err != nil:
		return pulsar.Refuse(pulsar.Invalid, "messageId is %v", err)
	case given.Type == typeNack:
		c.Nack(id)
	default:
		c.Ack(id)
	}
	return nil
}

func (c *consumer) speak(ctx context.Context, conn *Conn) error {
	for ctx.Err() == nil {
		deliveries, err := c.next(ctx)
		if c.unsubscribed.Load() {
			<-ctx.Done() // As in Pulsar, the socket stays open.
		} else if err != nil {
			return err
		}
		for _, d := range deliveries {
			if err := c.hand(ctx, conn, d); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func (c *consumer) hand(ctx context.Context, conn *Conn, d delivery) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case c.spec.MaxRedeliveries == 0 || d.Redeliveries <= c.spec.MaxRedeliveries:
		return conn.send(ctx, frameOf(d.Delivery))
	case c.spec.pulls():
		c.Permit(1) // The client has not had what it asked for.
	}
	return put(ctx, c.dead, d)
}
