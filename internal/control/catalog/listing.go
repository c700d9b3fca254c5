package catalog

import (
	"cmp"
	"encoding/json"
	"slices"
	"sync"

	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/store"
)

// Listing is a namespace's topics. Its lists are JSON arrays of full names, rendered once for all readers.
type Listing struct {
	Empty bool
	// All are the topics, sorted by name.
	All []*store.Topic
	// Grants maps the full names of the topics that have permissions to those.
	Grants func() map[string]policy.Grants
	// Topics holds plain topics and each partition, never a partitioned topic's own name.
	Topics func() []byte
	// Partitioned holds the partitioned topics' own names.
	Partitioned func() []byte
}

func newListing(topics []*store.Topic) *Listing {
	slices.SortFunc(topics, func(a, b *store.Topic) int { return cmp.Compare(a.Name.Local, b.Name.Local) })
	render := func(add func([]string, *store.Topic) []string) func() []byte {
		return sync.OnceValue(func() []byte {
			names := []string{}
			for _, topic := range topics {
				names = add(names, topic)
			}
			rendered, _ := json.Marshal(names) //nolint:errchkjson // Strings always marshal.
			return rendered
		})
	}
	listing := &Listing{Empty: len(topics) == 0, All: topics, Topics: render(addPartitions), Partitioned: render(addIfPartitioned)}
	listing.Grants = sync.OnceValue(func() map[string]policy.Grants { return grantsOf(topics) })
	return listing
}

func grantsOf(topics []*store.Topic) map[string]policy.Grants {
	grants := map[string]policy.Grants{}
	for _, topic := range topics {
		if len(topic.Policies.Grants) > 0 {
			grants[topic.Name.String()] = topic.Policies.Grants
		}
	}
	return grants
}

func addPartitions(names []string, topic *store.Topic) []string {
	for _, partition := range topic.Partitions {
		names = append(names, topic.Name.Partition(partition.Index).String())
	}
	return names
}

func addIfPartitioned(names []string, topic *store.Topic) []string {
	if topic.Count > 0 {
		names = append(names, topic.Name.String())
	}
	return names
}
