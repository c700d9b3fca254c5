package recovery

import (
	"math"
	"path"
	"slices"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/store"
	"github.com/pulsub/pulsub/translate"
)

// byReadableID holds the strays without an origin. The readable part of an id is all that tells what they are.
type byReadableID map[string][]*stray

func readableOf(id string) string {
	readable, _ := translate.SplitID(id)
	return readable
}

func (b byReadableID) partitions(topic *store.Topic, index int) []*stray {
	return b[readableOf(translate.TopicID("", topic.Name.Partition(index).String(), ""))]
}

// deriveGrows gives origins to the partitions that a release which wrote none added to a known topic, where their ids
// can mean nothing else. Only a message in them proves that the grow was committed.
func deriveGrows(known []*store.Topic, held map[string]backend.Listed, strays []*stray) {
	unlabelled, namesakes := byReadableID{}, map[string]int{}
	for _, r := range strays {
		if r.origin == nil && r.placement.Traits().HasLabels {
			unlabelled[readableOf(r.id)] = append(unlabelled[readableOf(r.id)], r)
		}
	}
	for _, topic := range known {
		namesakes[readableOf(translate.TopicID("", topic.Name.String(), ""))]++
	}
	for _, topic := range known {
		if topic.Count > 0 && len(topic.Partitions) > 0 && namesakes[readableOf(translate.TopicID("", topic.Name.String(), ""))] == 1 {
			unlabelled.deriveGrow(topic, held[topic.Partitions[0].Resource])
		}
	}
}

func (b byReadableID) deriveGrow(topic *store.Topic, first backend.Listed) {
	var added []*stray
	for index := 0; index < topic.Count || len(b.partitions(topic, index)) > 0; index++ {
		switch found := b.partitions(topic, index); {
		case len(found) == 0:
		case index < topic.Count || len(found) > 1 || path.Dir(found[0].Path) != path.Dir(first.Path):
			return // There has been another topic of that name.
		default:
			added = append(added, found[0])
		}
	}
	for i, partition := range added {
		common := store.Origin{Change: hashOf(added[0].id), Size: math.MaxInt, Partition: topic.Count + i}
		origin := common
		origin.Sibling, origin.Count, partition.origin = hashOf(first.Path), topic.Count+len(added), &origin
		models := topic.Partitions[0].Subscriptions
		readable := func(model *store.Subscription) string {
			return readableOf(translate.SubscriptionID("", topic.Name.Partition(common.Partition).String(), model.Name, ""))
		}
		for _, model := range models {
			found := b[readable(model)]
			isAmbiguous := slices.ContainsFunc(models, func(other *store.Subscription) bool { return other != model && readable(other) == readable(model) })
			if len(found) == 1 && found[0].Topic == partition.Path && !isAmbiguous {
				origin := common
				origin.Subscription, origin.Direct, origin.NonDurable = model.Name, policy.Direct.IsOn(model.Properties), model.NonDurable
				origin.From, found[0].origin = [2]int64{pulsar.Earliest.Ledger, pulsar.Earliest.Entry}, &origin
			}
		}
	}
}
