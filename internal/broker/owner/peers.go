package owner

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pulsub/pulsub/store"
)

// lateAfter is the silence after which a replica may be paused, and is given no more work.
const lateAfter = 5 * heartbeatEvery / 2

// Peer is another replica that takes work.
type Peer struct {
	ID  int64
	URL string
	// Since is when this replica first saw it.
	Since time.Time
	load  int
}

// peers is what the last heartbeat learnt of the other replicas.
type peers struct {
	mu sync.Mutex
	// takers are those that take work and are not late. Their loads, and own, include what was placed since.
	takers []Peer
	own    int
	alive  []store.Peer
	asOf   time.Time
	// watched has a context for each URL that a request has been passed on to.
	watched map[string]watch
	// lost gets a signal when a replica has died.
	lost chan struct{}
}

type watch struct {
	alive context.Context
	end   context.CancelFunc
	since time.Time
}

func newPeers() *peers {
	return &peers{watched: map[string]watch{}, lost: make(chan struct{}, 1)}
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
		if peer.Load == nil || sessionTTL-peer.Left > lateAfter {
			continue
		}
		taker := Peer{ID: peer.ID, URL: peer.URL, Since: asOf, load: *peer.Load}
		if known := slices.IndexFunc(p.takers, func(other Peer) bool { return other.ID == peer.ID }); known >= 0 {
			taker.Since = p.takers[known].Since
		}
		takers = append(takers, taker)
	}
	for _, before := range p.alive {
		if !slices.ContainsFunc(alive, func(peer store.Peer) bool { return peer.ID == before.ID }) {
			select {
			case p.lost <- struct{}{}:
			default:
			}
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

func (p *peers) loads() (own int, takers []Peer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.own, slices.Clone(p.takers)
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
		if least == nil || p.takers[i].load < least.load {
			least = &p.takers[i]
		}
	}
	if least == nil || (!leaving && p.own <= least.load) {
		p.own += weight
		return Peer{}, false
	}
	least.load += weight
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
func (o *Owner) Peers() []Peer {
	if o.Sticky {
		return nil
	}
	_, takers := o.peers.loads()
	return takers
}

// WhileAlive gives a context that ends when no live replica has that URL any more. A request that was
// passed on to a paused replica would otherwise wait for as long as the pause lasts.
func (o *Owner) WhileAlive(ctx context.Context, url string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	unwatch := context.AfterFunc(o.peers.watch(url), cancel)
	return ctx, func() { unwatch(); cancel() }
}
