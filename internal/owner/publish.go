package owner

import (
	"context"

	"github.com/pulsub/pulsub/internal/catalog"
	"github.com/pulsub/pulsub/internal/ledger"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/translate"
)

// Publication is one request's messages.
type Publication struct {
	Topic pulsar.Topic
	// Partition, if not nil, takes all messages whatever their keys.
	Partition *int
	Hashing   pulsar.HashingScheme
	Client    pulsar.Client
	Messages  []*pulsar.Message
}

// Result is a message's id once it is durable, or else why it is not.
type Result struct {
	ID  pulsar.MessageID
	Err error
}

// Publish stores messages, in order within each partition. An error means that none was sent anywhere.
func (o *Owner) Publish(ctx context.Context, p *Publication) ([]Result, error) {
	if _, index := p.Topic.Split(); index != pulsar.NoPartition && p.Partition != nil {
		return nil, pulsar.ErrPartitionOfPartition
	}
	for i, message := range p.Messages {
		if err := translate.CheckMessage(message); err != nil {
			return nil, pulsar.Refuse(pulsar.TooLarge, "Message %d of the request cannot be stored, so none was: %v", i+1, err)
		}
	}
	var results []Result
	err := o.onTopic(ctx, o.resolver(ctx, p.Topic), func(topic *Topic, target catalog.Target) error {
		results = topic.publish(ctx, p, target.Index)
		return nil
	})
	return results, err
}

// share is the messages of a publication that go to one partition, and their places in it.
type share struct {
	messages []*pulsar.Message
	places   []int
	appended *ledger.Append
}

func (t *Topic) publish(ctx context.Context, p *Publication, namedIndex int) []Result {
	v := t.view.Load()
	results := make([]Result, len(p.Messages))
	shares := map[int]*share{}
	for place, message := range p.Messages {
		index := t.route(v, p, namedIndex, message)
		if v.partitions[index] == nil {
			results[place].Err = pulsar.TopicNotFound(v.meta.Name.Partition(index))
			continue
		}
		if shares[index] == nil {
			shares[index] = &share{}
		}
		s := shares[index]
		s.messages, s.places = append(s.messages, message), append(s.places, place)
	}
	for index, s := range shares {
		s.appended = v.partitions[index].log.Append(ctx, p.Client, s.messages)
	}
	for index, s := range shares {
		positions, err := s.appended.Wait()
		for i, place := range s.places {
			if i < len(positions) {
				results[place].ID = pulsar.MessageID{Position: positions[i], Partition: index}
			} else {
				results[place].Err = err
			}
		}
	}
	return results
}

func (t *Topic) route(v *view, p *Publication, namedIndex int, message *pulsar.Message) int {
	switch {
	case p.Partition != nil:
		return *p.Partition
	case namedIndex != pulsar.NoPartition || v.meta.Count == 0:
		return namedIndex
	case message.HasKey:
		return p.Hashing.Hash(message.Key) % v.meta.Count
	case len(v.meta.Partitions) == 0:
		return 0
	}
	turn := t.roundRobin.Add(1) - 1
	return v.meta.Partitions[turn%uint64(len(v.meta.Partitions))].Index
}
