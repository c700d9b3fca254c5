package topics

import (
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/store"
	"github.com/pulsub/pulsub/translate"
)

// origins gives each resource of a change on Pub/Sub the record by which a recovery can take it back.
type origins struct {
	topic  *store.Topic
	count  int
	common store.Origin
}

func newOrigins(c perPartitionAddition) origins {
	first, size := ingestTopicRole, len(c.partitions)
	if roles := c.roles(); len(roles) > 0 {
		first = roles[0]
	}
	for _, sub := range c.subscriptions {
		if !sub.NonDurable {
			size++
		}
	}
	if c.addIngest {
		size += len(c.ingest().Resources())
	}
	return origins{topic: c.topic, count: max(c.count, c.topic.Count), common: commonOrigin(c.ids[first], size)}
}

// originAgain is for a resource that a repair makes again, which counts as a change of its own.
func originAgain(topic *store.Topic, resource store.Resource) store.Origin {
	o := origins{topic: topic, count: topic.Count, common: commonOrigin(resource.ID, 1)}
	if resource.Subscription == "" {
		return o.ofTopic(resource.Partition)
	}
	sub := &subscription{NewSubscription: store.NewSubscription{Partition: resource.Partition, Name: resource.Subscription}, from: pulsar.Earliest}
	for _, p := range topic.Partitions {
		for _, s := range p.Subscriptions {
			if s.Resource == resource.ID {
				sub.Properties, sub.NonDurable = s.Properties, s.NonDurable
			}
		}
	}
	return o.ofSubscription(sub)
}

func commonOrigin(firstID string, size int) store.Origin {
	_, hash := translate.SplitID(firstID)
	return store.Origin{Change: hash, Size: size, Made: time.Now().UTC().Truncate(time.Millisecond)}
}

func (o origins) ofTopic(partition int) store.Origin {
	origin := o.common
	origin.Partition, origin.Count = partition, o.count
	if len(o.topic.Partitions) > 0 {
		_, origin.Sibling = translate.SplitID(o.topic.Partitions[0].Resource)
	}
	if origin.Sibling == "" || origin.Sibling == origin.Change {
		origin.Sibling, origin.Topic, origin.Placement = "", o.topic.Name.String(), o.topic.Placement
	}
	return origin
}

// ofSubscription comes before the subscription's start is settled, so its position may be a little early, and never late.
func (o origins) ofSubscription(sub *subscription) store.Origin {
	from := pulsar.Earliest
	if sub.log != nil && sub.from != from {
		from = sub.log.PositionAt(sub.log.OffsetFrom(sub.from))
	}
	origin := o.common
	origin.Partition, origin.Subscription, origin.From = sub.Partition, sub.Name, [2]int64{from.Ledger, from.Entry}
	origin.Direct, origin.NonDurable = policy.Direct.IsOn(sub.Properties), sub.NonDurable
	return origin
}

// digest covers all that goes into the origins.
func (c perPartitionAddition) digest() string {
	plan := fmt.Appendln(nil, c.topic.ID, c.topic.Count, c.count, c.partitions, c.addIngest)
	for _, sub := range c.subscriptions {
		plan = fmt.Appendf(plan, "%d %q %v %t %t\n", sub.Partition, sub.Name, sub.from, policy.Direct.IsOn(sub.Properties), sub.NonDurable)
	}
	return fmt.Sprintf("%.12x", sha256.Sum256(plan))
}
