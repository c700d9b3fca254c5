package owner

import (
	"cmp"
	"context"
	"time"

	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/translate"
)

// Publication is one request's messages.
type Publication struct {
	Topic pulsar.Topic
	// Partition, if not nil, takes all messages whatever their keys.
	Partition *int
	Hashing   pulsar.HashingScheme
	// SinglePartition sends a Producer's messages without a key to one partition, and not round robin.
	SinglePartition bool
	// Client's name is stored with each message.
	Client   pulsar.Client
	Messages []*pulsar.Message
}

// Result is a message's id once it is durable, or else why it is not.
type Result struct {
	ID  pulsar.MessageID
	Err error
	// FailedAt is the partition that failed the message, where the topic chose one. A retry that names it keeps the order there.
	FailedAt *int
}

// maxDelay ends before Google's 31 days, after which a message expires undelivered.
const maxDelay = 30 * day

// maxNameBytes keeps a small request with a long producer name from growing beyond the largest one.
const maxNameBytes = 16 << 20

// Check refuses a publication that cannot be stored whole.
func (p *Publication) Check() error { return p.checkWith(translate.CheckMessage) }

// check applies the limits of the topic's own backend, and its policies.
func (t *Topic) check(p *Publication) error {
	if t.isIndexed() {
		return cmp.Or(p.checkWith(translate.CheckLiteMessage), t.checkPartitions(p), t.checkMessages(p))
	}
	return cmp.Or(p.Check(), t.checkPartitions(p), t.checkMessages(p))
}

func (t *Topic) checkPartitions(p *Publication) error {
	count := t.view.Load().meta.Count
	for i, message := range p.Messages {
		if to := message.ToPartition; to != nil && *to >= count {
			return pulsar.Refuse(pulsar.Invalid, "Message %d of the request names partition %d, and the topic has %d, so none was stored", i+1, *to, count)
		}
	}
	return nil
}

// namesPartition tells that all messages go to one partition, which the caller chose.
func (p *Publication) namesPartition() bool {
	_, index := p.Topic.Split()
	return index != pulsar.NoPartition || p.Partition != nil
}

func (p *Publication) checkWith(checkMessage func(*pulsar.Message) error) error {
	if _, index := p.Topic.Split(); index != pulsar.NoPartition && p.Partition != nil {
		return pulsar.ErrPartitionOfPartition
	}
	if bytes := len(p.Client.Name) * len(p.Messages); bytes > maxNameBytes {
		return pulsar.Refuse(pulsar.TooLarge, "The producer's name is stored with each message, and takes %d bytes for those of this request. "+
			"The limit is %d: send fewer at once. None was stored", bytes, maxNameBytes)
	}
	var named pulsar.Message
	for i, message := range p.Messages {
		named = *message
		named.Producer = p.Client.Name
		if err := checkMessage(&named); err != nil {
			return pulsar.Refuse(pulsar.TooLarge, "Message %d of the request cannot be stored, so none was: %v", i+1, err)
		}
		if message.ToPartition != nil && p.namesPartition() {
			return pulsar.Refuse(pulsar.Invalid, "Message %d of the request names a partition, and so does the address: leave one out. None was stored", i+1)
		}
		if !message.DeliverAt.IsZero() && time.Until(message.DeliverAt) > maxDelay {
			return pulsar.Refuse(pulsar.Invalid, "Message %d of the request is delayed beyond the limit of 30 days, so none was stored", i+1)
		}
	}
	return nil
}

// Publish stores messages, in order within each partition. An error means that none was sent anywhere.
func (o *Owner) Publish(ctx context.Context, p *Publication) ([]Result, error) {
	var results []Result
	find := func() (catalog.Target, error) {
		target, err := o.Catalog.Resolve(ctx, p.Topic)
		if err != nil {
			err = cmp.Or(p.Check(), err) // What is wrong with the request comes first.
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
func (p *Publication) sized(message *pulsar.Message) *pulsar.Message {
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
func (t *Topic) send(ctx context.Context, p *Publication, namedIndex int, turn func() uint64) (wait func() []Result) {
	v := t.view.Load()
	results := make([]Result, len(p.Messages))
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
		s.messages, s.places = append(s.messages, p.sized(message)), append(s.places, place)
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
	return func() []Result { return collect(p, shares, results) }
}

func collect(p *Publication, shares map[int]*share, results []Result) []Result {
	for index, s := range shares {
		positions, err := s.appended.Wait()
		for i, place := range s.places {
			switch {
			case i < len(positions):
				results[place].ID = pulsar.MessageID{Position: positions[i], Partition: index}
			case index == pulsar.NoPartition || p.namesPartition():
				results[place].Err = err
			default:
				results[place].Err, results[place].FailedAt = err, new(index)
			}
		}
	}
	return results
}

// route chooses among count partitions.
func (v *view) route(p *Publication, namedIndex int, message *pulsar.Message, turn func() uint64, deduplicated bool, count int) int {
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
