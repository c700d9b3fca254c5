package owner

import (
	"cmp"
	"context"
	"time"

	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/stats"
	"github.com/pulsub/pulsub/store"
)

// watchGlance is how old a Lite partition's head may be for those who only watch.
const watchGlance = 30 * time.Second

// Owned lists the topics that this replica runs. Watching them keeps none of them loaded.
func (o *Owner) Owned() []*Topic { return o.loaded() }

// Changes rises whenever one of the topic's figures moves, other than with the clock.
func (t *Topic) Changes() int64 { return t.reports.changes.Load() }

// LookOutside has a topic on Lite find out, without waiting, what Lite's own clients have published.
func (t *Topic) LookOutside() {
	if t.isIndexed() {
		for _, log := range t.logsOf(pulsar.NoPartition) {
			log.Lite().RefreshHead(watchGlance)
		}
	}
}

// Sighting is one partition as the statistics routes show it.
type Sighting struct {
	Meta   *store.Partition
	Stats  *stats.Topic
	Writes *stats.Writes
	// Samples has an entry for each direct subscription.
	Samples map[string]Sampling
}

// Sampling is what a direct subscription's backlog rests on.
type Sampling struct {
	// At is zero before the first sample.
	At time.Time
	// Outdated says that the statistics routes no longer show the backlog.
	Outdated bool
}

// Sight describes each partition, in order. It fails with ledger.ErrClosed while the topic is loading or closing.
func (t *Topic) Sight(ctx context.Context, now time.Time) ([]Sighting, error) {
	v := t.view.Load()
	if v.meta.ID == 0 {
		return nil, ledger.ErrClosed
	}
	life := cmp.Or(t.owner.config.SampleLife, defaultSampleLife)
	all := make([]Sighting, len(v.meta.Partitions))
	for i, p := range v.meta.Partitions {
		described, err := t.describe(ctx, now, v, v.partitions[p.Index], Report{})
		if err != nil {
			return nil, err
		}
		all[i] = Sighting{Meta: p, Stats: described, Writes: v.partitions[p.Index].log.Writes(now)}
		for name, parts := range v.direct {
			if s := parts[p.Index]; s != nil {
				if all[i].Samples == nil {
					all[i].Samples = map[string]Sampling{}
				}
				at := s.SampledAt()
				all[i].Samples[name] = Sampling{At: at, Outdated: !at.IsZero() && now.Sub(at) > life}
			}
		}
	}
	return all, nil
}

// Shelf is the partitions that a name stands for, to be read with no subscription.
type Shelf struct {
	TopicID int64
	Logs    []*ledger.Log
	// Read gives the messages from one offset up to another, or fewer if they are large.
	Read  func(ctx context.Context, log *ledger.Log, from, to int64) ([]*pulsar.Entry, error)
	topic *Topic
}

// CatchUp makes the logs end after all that has been published, also by Lite's own clients.
func (s Shelf) CatchUp(ctx context.Context) error { return s.topic.catchUp(ctx, s.Logs...) }

// Await returns when news comes, or ctx ends. It fails with ledger.ErrClosed once the topic has been deleted or
// unloaded, or the server is stopping.
func (s Shelf) Await(ctx context.Context, news chan struct{}) error {
	return cmp.Or((&Reader{topic: s.topic, news: news}).awaitNews(ctx, s.Logs), s.topic.clients.checkOpen())
}

// Look calls act with an existing topic's shelf, again if the topic was moved meanwhile.
func (o *Owner) Look(ctx context.Context, name pulsar.Topic, act func(Shelf) error) error {
	return o.onTopic(ctx, o.resolver(ctx, name), func(topic *Topic, target catalog.Target) error {
		if target.Topic.Placement.OrderPerKey {
			return errNoRangeReads
		}
		shelf := Shelf{TopicID: target.Topic.ID, Read: topic.readRange, topic: topic}
		for _, p := range target.Partitions {
			log := topic.Log(p.Index)
			if log == nil {
				return ledger.ErrClosed
			}
			shelf.Logs = append(shelf.Logs, log)
		}
		if _, err := topic.glance(ctx, target.Index); err != nil {
			return err
		}
		return act(shelf)
	})
}
