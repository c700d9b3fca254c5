package replica

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/store"
)

// Peer is another replica that takes work.
type Peer struct {
	ID  int64
	URL string
	// Since is when this replica first saw it.
	Since time.Time
	// Load counts the partitions that it has in use.
	Load int
}

// peers is what the last heartbeat learnt of the other replicas.
type peers struct {
	timing Timing

	mu sync.Mutex
	// takers are those that take work and are not late. Their loads, and own, include what was placed since.
	takers []Peer
	own    int
	alive  []store.Peer
	asOf   time.Time
	// watched has a context for each URL that a request has been passed on to.
	watched map[string]watch
	// lost gets a signal when a replica has died.
	lost parallel.Signal
}

type watch struct {
	alive context.Context
	end   context.CancelFunc
	since time.Time
}

func newPeers(timing Timing) *peers {
	return &peers{timing: timing, watched: map[string]watch{}, lost: parallel.NewSignal()}
}

// update takes the answer to a query that was sent at asOf.
func (p *peers) update(asOf time.Time, own int, alive []store.Peer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if asOf.Before(p.asOf) {
		return
	}
	var takers []Peer
	for _, peer := range alive {
		// One that has missed two heartbeats may be paused, and is given no more work.
		if peer.Load == nil || p.timing.Lease-peer.Left > 5*p.timing.Heartbeat/2 {
			continue
		}
		taker := Peer{ID: peer.ID, URL: peer.URL, Since: asOf, Load: *peer.Load}
		if known := slices.IndexFunc(p.takers, func(other Peer) bool { return other.ID == peer.ID }); known >= 0 {
			taker.Since = p.takers[known].Since
		}
		takers = append(takers, taker)
	}
	for _, before := range p.alive {
		if !slices.ContainsFunc(alive, func(peer store.Peer) bool { return peer.ID == before.ID }) {
			p.lost.Raise()
		}
	}
	for url, w := range p.watched {
		// A replica that has just started is missing from an answer that is older than the watch.
		if w.since.Before(asOf) && !slices.ContainsFunc(alive, func(peer store.Peer) bool { return peer.URL == url }) {
			w.end()
			delete(p.watched, url)
		}
	}
	p.takers, p.own, p.alive, p.asOf = takers, own, alive, asOf
}

func (p *peers) taking() []Peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.takers)
}

func (p *peers) takesWork(url string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.takers, func(peer Peer) bool { return peer.URL == url })
}

// place picks the least loaded replica for a topic, and counts it there. It is false for this replica, which wins
// a tie, since that saves the request a hop.
func (p *peers) place(weight int, leaving bool) (Peer, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var least *Peer
	for i := range p.takers {
		if least == nil || p.takers[i].Load < least.Load {
			least = &p.takers[i]
		}
	}
	if least == nil || (!leaving && p.own <= least.Load) {
		p.own += weight
		return Peer{}, false
	}
	least.Load += weight
	return *least, true
}

// pass leaves a replica out until the next heartbeat.
func (p *peers) pass(id int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.takers = slices.DeleteFunc(p.takers, func(peer Peer) bool { return peer.ID == id })
}

func (p *peers) watch(url string) context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	w, known := p.watched[url]
	if !known {
		w.alive, w.end = context.WithCancel(context.Background())
		w.since = time.Now()
		p.watched[url] = w
	}
	return w.alive
}

// Peers lists the other replicas that work may be given to.
func (r *Replica) Peers() []Peer {
	if r.config.Sticky {
		return nil
	}
	return r.peers.taking()
}

// ProvenPeers are those of Peers that are past their probation, so that work may be moved to them.
func (r *Replica) ProvenPeers() []Peer {
	return slices.DeleteFunc(r.Peers(), func(peer Peer) bool { return time.Since(peer.Since) < r.config.Timing.Probation })
}

// HasSuccessor tells whether another replica would take over when this one stops.
func (r *Replica) HasSuccessor() bool { return len(r.peers.taking()) > 0 }

// PeerLost gets a signal when a replica has died. It is for one goroutine.
func (r *Replica) PeerLost() <-chan struct{} { return r.peers.lost }

// LiveURLs asks Postgres for all replicas, this one included.
func (r *Replica) LiveURLs(ctx context.Context) ([]string, error) {
	return r.config.Store.LiveReplicaURLs(ctx)
}
