package owner

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pulsub/pulsub/internal/broker/dispatch"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// Producer is one that stays connected: it shows in statistics, and holds off a delete that is not forced.
type Producer struct {
	topic  *Topic
	index  int
	client pulsar.Client
	since  time.Time
	// home picks the partition under Publication.SinglePartition.
	home uint64
	// attends is set for one that only stands for a client which publishes by other calls.
	attends bool
}

// ConnectProducer connects to an existing topic. With unique, a connected producer of the same name is a Conflict.
func (o *Owner) ConnectProducer(ctx context.Context, name pulsar.Topic, client pulsar.Client, unique bool) (*Producer, error) {
	return o.connectProducer(ctx, name, client, unique, false)
}

func (o *Owner) connectProducer(ctx context.Context, name pulsar.Topic, client pulsar.Client, unique, attends bool) (p *Producer, err error) {
	err = o.onTopic(ctx, o.resolver(ctx, name), func(topic *Topic, target catalog.Target) error {
		p = &Producer{topic: topic, index: target.Index, client: client, attends: attends, since: time.Now(), home: rand.Uint64()} //nolint:gosec // It only spreads load.
		defer topic.reports.outdate()
		topic.admitting.Lock()
		defer topic.admitting.Unlock()
		if err := topic.checkRoomForProducer(p); err != nil {
			return err
		}
		if topic.isTerminated(target.Index) {
			return pulsar.Refuse(pulsar.Unavailable, "%v", pulsar.ErrTerminated)
		}
		return topic.clients.addProducer(p, unique)
	})
	return p, err
}

// isTerminated tells whether a partition, or for pulsar.NoPartition every one, takes no more messages.
func (t *Topic) isTerminated(partition int) bool {
	partitions := t.view.Load().partitions
	for index, p := range partitions {
		if pulsar.Overlap(index, partition) && !p.log.IsTerminated() {
			return false
		}
	}
	return len(partitions) > 0
}

// LastSequenceID is the highest that deduplication remembers of the producer's name, or -1.
func (p *Producer) LastSequenceID(ctx context.Context) (int64, error) {
	if !p.topic.Policies().Deduplication {
		return -1, nil
	}
	// An earlier connection's messages may still be on their way to Postgres.
	v, highest := p.topic.view.Load(), int64(-1)
	for _, partition := range v.partitions {
		pending, err := partition.log.PendingSequence(ctx, p.client.Name)
		if err != nil {
			return 0, err
		}
		highest = max(highest, pending)
	}
	partitions, _ := ids(v.meta)
	stored, err := p.topic.owner.config.Store.SequenceHighest(ctx, slices.Collect(maps.Keys(partitions)), p.client.Name)
	return max(highest, stored), err
}

// Send queues messages behind those of the calls before it, and blocks only during a handover. It ignores the publication's
// Topic and Client. If ctx ends while they are still queued, they fail and are not stored.
func (p *Producer) Send(ctx context.Context, publication *pulsar.Publication) (wait func() []pulsar.SendResult, err error) {
	own := *publication
	own.Client = p.client
	if err := p.topic.check(&own); err != nil {
		return nil, err
	}
	turn := p.topic.turns.take
	if own.SinglePartition {
		turn = func() uint64 { return p.home }
	}
	return p.topic.queue(ctx, &own, p.index, turn)
}

// Done is closed when the topic has been deleted or unloaded, or the server is stopping.
func (p *Producer) Done() <-chan struct{} { return p.topic.clients.gone }

// Close disconnects. Messages that were queued are still stored.
func (p *Producer) Close() {
	p.topic.clients.remove(p, nil)
	for _, partition := range p.topic.view.Load().partitions {
		partition.log.Disconnect(p.client)
	}
	p.topic.touch()
	p.topic.reports.outdate()
}

// Subscribe connects a consumer to an existing subscription. A busy Exclusive one, or one whose consumers
// are of another type, is a Conflict.
func (o *Owner) Subscribe(ctx context.Context, name pulsar.Topic, subscription string, options dispatch.Options) (c *dispatch.Consumer, err error) {
	err = o.onSubscription(ctx, name, subscription, func(topic *Topic, s *dispatch.Subscription, target catalog.Target) (err error) {
		c, err = topic.subscribe(s, target.Index, options)
		return err
	})
	return c, err
}

func (t *Topic) subscribe(s *dispatch.Subscription, partition int, options dispatch.Options) (*dispatch.Consumer, error) {
	t.admitting.Lock()
	defer t.admitting.Unlock()
	if err := t.checkRoomForConsumer(partition, s, options.Client); err != nil {
		return nil, err
	}
	return s.Subscribe(partition, options)
}

// Attend makes a client a connected consumer of a subscription, or for "" a producer, and then calls admitted.
// It returns when ctx ends, when the client would have been disconnected, or after pulsar.MaxDeadline.
func (o *Owner) Attend(ctx context.Context, name pulsar.Topic, subscription string, client pulsar.Client, admitted func()) error {
	ctx, cancel := context.WithTimeout(ctx, pulsar.MaxDeadline)
	defer cancel()
	if subscription != "" {
		consumer, err := o.Subscribe(ctx, name, subscription, dispatch.Options{Client: client, Type: dispatch.Shared})
		if err != nil {
			return err
		}
		defer consumer.Close()
		admitted()
		_, _ = consumer.Next(ctx) // Without permits it gets no message, only the end.
		return nil
	}
	producer, err := o.connectProducer(ctx, name, client, false, true)
	if err != nil {
		return err
	}
	defer producer.Close()
	admitted()
	select {
	case <-ctx.Done():
	case <-producer.Done():
	}
	return nil
}
