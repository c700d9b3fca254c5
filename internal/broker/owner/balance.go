package owner

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pulsub/pulsub/internal/broker/ledger"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

const (
	// BalanceEvery is the pause between two rounds of moves: long enough for the heartbeats to show the last round.
	BalanceEvery = 2 * heartbeatEvery
	// Probation is how long a replica must have run before work is moved to it, so that one that keeps crashing draws none.
	Probation = 5 * time.Second
	// Stay is how long a topic or a worker is left where it has just started.
	Stay = 10 * time.Second
	// inUseFor is how long a topic counts after its last request.
	inUseFor = time.Minute
	// A round moves at most one in moveShare, and a difference of one in toleratedShare is left alone.
	moveShare      = 20
	toleratedShare = 10
)

func weightOf(meta *store.Topic) int { return max(len(meta.Partitions), 1) }

func (o *Owner) inUse() []*Topic {
	return slices.DeleteFunc(o.loaded(), func(t *Topic) bool {
		return t.idleFor() > inUseFor && t.Connected(pulsar.NoPartition, "") == 0
	})
}

// load counts the partitions of the topics in use.
func (o *Owner) load() (partitions int) {
	for _, t := range o.inUse() {
		partitions += weightOf(t.view.Load().meta)
	}
	return partitions
}

// claim is nil if this replica should take a topic that it has not loaded. Otherwise it names the owner, which for a
// free topic it makes the least loaded replica. The caller holds loading.
func (o *Owner) claim(ctx context.Context, meta *store.Topic, replica int64, spread bool) error {
	url, own, err := o.Store.LeaseHolder(ctx, meta.ID, replica)
	leaving := o.leaving.Load()
	switch {
	case err != nil:
		return err
	case url != "":
		return o.whereabouts.Remember(meta.ID, url)
	case !leaving && (own || !spread || o.Sticky):
		return nil
	}
	peer, elsewhere := o.peers.place(weightOf(meta), leaving)
	if !elsewhere {
		return nil
	}
	switch assigned, err := o.Store.LeaseAssign(ctx, meta.ID, replica, peer.ID); {
	case err != nil:
		return err
	case assigned:
		return o.whereabouts.Remember(meta.ID, peer.URL)
	}
	// Either another replica was quicker, or the chosen one has gone.
	if url, _, err := o.Store.LeaseHolder(ctx, meta.ID, replica); err != nil || url != "" {
		return cmp.Or(err, ledger.ErrClosed)
	}
	o.peers.pass(peer.ID)
	return o.claim(ctx, meta, replica, spread)
}

// Moves picks what a replica should give up in one round, as indexes of weights, which are in order of preference.
// others are the loads of the replicas that can take it. Each move narrows the gap that it crosses, so moves come to an end.
func Moves(own int, others, weights []int) (moves []int) {
	others = slices.Clone(others)
	total := own
	for _, load := range others {
		total += load
	}
	for i, weight := range weights {
		if own*(len(others)+1) <= total || len(moves) > len(weights)/moveShare {
			break
		}
		least := slices.Index(others, slices.Min(others))
		if own-others[least] > max(weight, own/toleratedShare) {
			moves, own, others[least] = append(moves, i), own-weight, others[least]+weight
		}
	}
	return moves
}

// balance frees a few topics whenever this replica has more than its share. Their next requests place them.
func (o *Owner) balance(ctx context.Context) {
	for sleep(ctx, BalanceEvery) {
		if o.leaving.Load() {
			o.giveUpAll(ctx) // To a replica that has started since this one began to stop.
			continue
		}
		for _, t := range o.surplus() {
			if err := o.handOver(ctx, t); err == nil {
				t.env.Logger.Info("handed the topic over to even out the load")
			}
		}
	}
}

func (o *Owner) surplus() (topics []*Topic) {
	var others []int
	for _, peer := range o.Peers() {
		if time.Since(peer.Since) > Probation {
			others = append(others, peer.load)
		}
	}
	if len(others) == 0 {
		return nil
	}
	movable := slices.DeleteFunc(o.inUse(), func(t *Topic) bool { return time.Since(t.loadedAt) < Stay || t.pins.Load() > 0 })
	// The shuffle keeps a topic that is too busy to move from being tried each round.
	rand.Shuffle(len(movable), func(i, j int) { movable[i], movable[j] = movable[j], movable[i] }) //nolint:gosec // It only spreads the choice.
	disconnects := map[*Topic]int{}
	for _, t := range movable {
		disconnects[t] = t.Connected(pulsar.NoPartition, "")
	}
	slices.SortStableFunc(movable, func(a, b *Topic) int { return cmp.Compare(disconnects[a], disconnects[b]) })
	weights := make([]int, len(movable))
	for i, t := range movable {
		weights[i] = weightOf(t.view.Load().meta)
	}
	for _, i := range Moves(o.load(), others, weights) {
		topics = append(topics, movable[i])
	}
	return topics
}
