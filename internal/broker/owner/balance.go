package owner

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/googleapis/gax-go/v2"
	"github.com/pulsub/pulsub/internal/control/replica"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// inUseFor is how long a topic counts after its last request.
const inUseFor = time.Minute

func (o *Owner) inUse() []*Topic {
	return slices.DeleteFunc(o.Owned(), func(t *Topic) bool {
		return t.idleFor() > inUseFor && t.Connected(pulsar.NoPartition, "") == 0
	})
}

// Weight counts the partitions of the topics in use.
func (o *Owner) Weight() (partitions int) {
	for _, t := range o.inUse() {
		partitions += replica.WeightOf(t.view.Load().meta)
	}
	return partitions
}

// balance frees a few topics whenever this replica has more than its share. Their next requests place them.
func (o *Owner) balance(ctx context.Context) {
	for gax.Sleep(ctx, o.replica.Timing().BalanceEvery()) == nil {
		if o.replica.IsLeaving() {
			o.giveUpAll(ctx) // To a replica that has started since this one began to stop.
			continue
		}
		for _, t := range o.surplus(o.replica.ProvenPeers(), o.replica.Timing().Stay) {
			if err := o.handOver(ctx, t); err == nil {
				t.env.Logger.Info("handed the topic over to even out the load")
			}
		}
	}
}

func (o *Owner) surplus(peers []replica.Peer, stay time.Duration) (topics []*Topic) {
	var others []int
	for _, peer := range peers {
		others = append(others, peer.Load)
	}
	if len(others) == 0 {
		return nil
	}
	movable := slices.DeleteFunc(o.inUse(), func(t *Topic) bool { return time.Since(t.loadedAt) < stay || t.pins.Load() > 0 })
	// The shuffle keeps a topic that is too busy to move from being tried each round.
	rand.Shuffle(len(movable), func(i, j int) { movable[i], movable[j] = movable[j], movable[i] }) //nolint:gosec // It only spreads the choice.
	disconnects := map[*Topic]int{}
	for _, t := range movable {
		disconnects[t] = t.Connected(pulsar.NoPartition, "")
	}
	slices.SortStableFunc(movable, func(a, b *Topic) int { return cmp.Compare(disconnects[a], disconnects[b]) })
	weights := make([]int, len(movable))
	for i, t := range movable {
		weights[i] = replica.WeightOf(t.view.Load().meta)
	}
	for _, i := range replica.Moves(o.Weight(), others, weights) {
		topics = append(topics, movable[i])
	}
	return topics
}
