package owner

import (
	"cmp"
	"context"

	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/translate"
)

// check applies the limits of the topic's own backend, and its policies.
func (t *Topic) check(p *pulsar.Publication) error {
	if t.isIndexed() {
		return cmp.Or(p.Check(translate.CheckLiteMessage), t.checkPartitions(p), t.checkMessages(p))
	}
	return cmp.Or(p.Check(translate.CheckMessage), t.checkPartitions(p), t.checkMessages(p))
}

func (t *Topic) checkPartitions(p *pulsar.Publication) error {
	count := t.view.Load().meta.Count
	for i, message := range p.Messages {
		if to := message.ToPartition; to != nil && *to >= count {
			return pulsar.Refuse(pulsar.Invalid, "Message %d of the request names partition %d, and the topic has %d, so none was stored", i+1, *to, count)
		}
	}
	return nil
}

// Publish stores messages, in order within each partition. An error means that none was sent anywhere.
func (o *Owner) Publish(ctx context.Context, p *pulsar.Publication) ([]pulsar.SendResult, error) {
	var results []pulsar.SendResult
	find := func() (catalog.Target, error) {
		target, err := o.config.Catalog.Resolve(ctx, p.Topic)
		if err != nil {
			err = cmp.Or(p.Check(translate.CheckMessage), err) // What is wrong with the request comes first.
		}
		return target, err
	}
	err := o.onTopic(ctx, find, func(topic *Topic, target catalog.Target) error {
		if err := topic.check(p); err != nil {
			return err
		}
		wait, err := topic.queue(ctx, p, target.Index, topic.turnFor(p))
		if err == nil {
			results = wait()
		}
		return err
	})
	return results, err
}

// sized gives a message with the size that it will be stored with, in which a long producer name counts.
func sized(p *pulsar.Publication, message *pulsar.Message) *pulsar.Message {
	if max(len(message.Producer), len(p.Client.Name)) <= pulsar.FreeProducerBytes {
		return message
	}
	named := *message
	named.Producer = p.Client.Name
	return &named
}

// share is the messages of a publication that go to one partition, and their places in it.
type share struct {
	messages []*pulsar.Message
	places   []int
	appended *ledger.Append
}

// send queues the messages, and returns the function that waits for their results.
func (t *Topic) send(ctx context.Context, p *pulsar.Publication, namedIndex int, turn func() uint64) (wait func() []pulsar.SendResult) {
	v := t.view.Load()
	results := make([]pulsar.SendResult, len(p.Messages))
	shares, deduplicated := map[int]*share{}, p.Client.Named && t.Policies().Deduplication
	for place, message := range p.Messages {
		index := v.route(p, namedIndex, message, turn, deduplicated, v.meta.Count)
		if v.partitions[index] == nil {
			results[place].Err = pulsar.TopicNotFound(v.meta.Name.Partition(index))
			continue
		}
		if shares[index] == nil {
			shares[index] = &share{}
		}
		s := shares[index]
		s.messages, s.places = append(s.messages, sized(p, message)), append(s.places, place)
	}
	for index, s := range shares {
		var routing ledger.Routing
		if deduplicated {
			routing = ledger.Routing{PartitionCount: v.meta.Count, WentElsewhere: func(message *pulsar.Message, count int) bool {
				return v.route(p, namedIndex, message, turn, deduplicated, count) != index
			}}
		}
		s.appended = v.partitions[index].log.AppendRouted(ctx, p.Client, s.messages, routing)
	}
	return func() []pulsar.SendResult { return collect(p, shares, results) }
}

func collect(p *pulsar.Publication, shares map[int]*share, results []pulsar.SendResult) []pulsar.SendResult {
	for index, s := range shares {
		positions, err := s.appended.Wait()
		for i, place := range s.places {
			switch {
			case i < len(positions):
				results[place].ID = pulsar.MessageID{Position: positions[i], Partition: index}
			case index == pulsar.NoPartition || p.NamesPartition():
				results[place].Err = err
			default:
				results[place].Err, results[place].FailedAt = err, new(index)
			}
		}
	}
	return results
}

// route chooses among count partitions.
func (v *view) route(p *pulsar.Publication, namedIndex int, message *pulsar.Message, turn func() uint64, deduplicated bool, count int) int {
	switch {
	case p.Partition != nil:
		return *p.Partition
	case namedIndex != pulsar.NoPartition || count == 0:
		return namedIndex
	case message.ToPartition != nil:
		return *message.ToPartition
	// Lite's clients take the empty key for none.
	case message.Key != "" && v.meta.Placement.SHA256Routing:
		return translate.LitePartition(message.Key, count)
	case message.HasKey:
		return p.Hashing.Hash(message.Key) % count
	case len(v.meta.Partitions) == 0:
		return 0
	// A repeat is only known in the partition that has the original.
	case deduplicated && p.SinglePartition:
		return p.Hashing.Hash(p.Client.Name) % count
	case deduplicated && message.SequenceID != nil:
		return int(uint64(*message.SequenceID) % uint64(count))
	}
	return v.inTurn(turn())
}
