package replica

import (
	"cmp"
	"context"
	"errors"

	"github.com/pulsub/pulsub/store"
)

// ErrContended says that another replica has taken the topic just now, so the lookup should be repeated.
var ErrContended = errors.New("another replica has taken the topic just now")

// Placer finds the owners of topics, and chooses one for a topic that is free.
type Placer struct {
	*OwnerCache[int64]
	replica *Replica
}

// NewPlacer makes one that remembers nothing yet.
func NewPlacer(r *Replica) Placer {
	return Placer{OwnerCache: NewOwnerCache[int64](r), replica: r}
}

// Place is nil if this replica, under the id self, should take a topic that it has not loaded. Otherwise it names the owner
// in an ElsewhereError. With spread, and while this replica is leaving, it gives a free topic to the least loaded replica.
func (p Placer) Place(ctx context.Context, topic *store.Topic, self int64, spread bool) error {
	r, db := p.replica, p.replica.config.Store
	url, own, err := db.LeaseHolder(ctx, topic.ID, self)
	leaving := r.IsLeaving()
	switch {
	case err != nil:
		return err
	case url != "":
		return p.Remember(topic.ID, url)
	case !leaving && (own || !spread || r.config.Sticky):
		return nil
	}
	peer, elsewhere := r.peers.place(WeightOf(topic), leaving)
	if !elsewhere {
		return nil
	}
	switch assigned, err := db.LeaseAssign(ctx, topic.ID, self, peer.ID); {
	case err != nil:
		return err
	case assigned:
		return p.Remember(topic.ID, peer.URL)
	}
	// Either another replica was quicker, or the chosen one has gone.
	if url, _, err := db.LeaseHolder(ctx, topic.ID, self); err != nil || url != "" {
		return cmp.Or(err, ErrContended)
	}
	r.peers.pass(peer.ID)
	return p.Place(ctx, topic, self, spread)
}

// WeightOf is what a topic counts for in a replica's load.
func WeightOf(topic *store.Topic) int { return max(len(topic.Partitions), 1) }
