// Package routing chooses the partition of each message that is published.
package routing

import (
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
	"github.com/pulsub/pulsub/translate"
)

// Route is how one publication's messages find their partitions.
type Route struct {
	*pulsar.Publication
	// Index is the partition in the topic's name, or pulsar.NoPartition.
	Index int
	// Turn gives the next turn in the round robin.
	Turn func() uint64
	// Deduplicated says that the topic drops this producer's repeats.
	Deduplicated bool
}

// Choose picks among count partitions: the topic's number, or for deduplication the number before a grow.
func (r Route) Choose(topic *store.Topic, message *pulsar.Message, count int) int {
	switch {
	case r.Partition != nil:
		return *r.Partition
	case r.Index != pulsar.NoPartition || count == 0:
		return r.Index
	case message.ToPartition != nil:
		return *message.ToPartition
	// Lite's clients take the empty key for none.
	case message.Key != "" && topic.Placement.SHA256Routing:
		return translate.LitePartition(message.Key, count)
	case message.HasKey:
		return r.Hashing.Hash(message.Key) % count
	case len(topic.Partitions) == 0:
		return 0
	// A repeat is only known in the partition that has the original.
	case r.Deduplicated && r.SinglePartition:
		return r.Hashing.Hash(r.Client.Name) % count
	case r.Deduplicated && message.SequenceID != nil:
		return int(uint64(*message.SequenceID) % uint64(count))
	}
	return InTurn(topic, r.Turn())
}

// InTurn is the partition whose turn it is. The topic must have one.
func InTurn(topic *store.Topic, turn uint64) int {
	return topic.Partitions[turn%uint64(len(topic.Partitions))].Index
}
