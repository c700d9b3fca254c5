package owner

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pulsub/pulsub/store"
)

const (
	heartbeatEvery = time.Second
	// sessionTTL is how long the topics of a paused or cut-off replica wait for another owner.
	sessionTTL    = 8 * time.Second
	reconnectWait = 200 * time.Millisecond
)

var errNoSession = fmt.Errorf("%w: this replica has lost its connection, and is reconnecting", store.ErrUnavailable)

// life is one session of this replica. Its topics are unloaded when it ends.
type life struct {
	id int64
	// validUntil is counted from before the last heartbeat was sent, so it never outlasts the database's view.
	validUntil time.Time
}

// ReplicaID names this replica in leases and intents. It fails while the replica has no session.
func (o *Owner) ReplicaID() (int64, error) {
	current := o.life.Load()
	if current == nil || time.Now().After(current.validUntil) {
		return 0, errNoSession
	}
	return current.id, nil
}

func (o *Owner) openSession(ctx context.Context) (*store.Session, error) {
	sent := time.Now()
	session, err := o.Store.SessionOpen(ctx, o.URL, sessionTTL)
	if err == nil {
		o.life.Store(&life{id: session.ID, validUntil: sent.Add(sessionTTL)})
	}
	return session, err
}

// keepSession sends heartbeats, and starts a new session whenever one is lost.
func (o *Owner) keepSession(ctx context.Context, session *store.Session) {
	for {
		err := o.beat(ctx, session)
		o.life.Store(nil)
		o.unloadAll()
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		session.Close(closing)
		cancel()
		if ctx.Err() != nil {
			return
		}
		o.Logger.Warn("lost the database session; topics are unloaded until it is back", "error", err)
		for session, err = o.openSession(ctx); err != nil; session, err = o.openSession(ctx) {
			if !sleep(ctx, reconnectWait) {
				return
			}
		}
		o.Logger.Info("the database session is back")
	}
}

func (o *Owner) beat(ctx context.Context, session *store.Session) error {
	for sleep(ctx, heartbeatEvery) {
		sent := time.Now()
		limited, cancel := context.WithTimeout(ctx, sessionTTL)
		err := session.Heartbeat(limited)
		cancel()
		if err != nil {
			return err
		}
		o.life.Store(&life{id: session.ID, validUntil: sent.Add(sessionTTL)})
	}
	return ctx.Err()
}

// sleep tells whether the time passed before ctx ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

// WhileAlive gives a context that ends when no live replica has that URL any more. A request that was
// passed on to a paused replica would otherwise wait for as long as the pause lasts.
func (o *Owner) WhileAlive(ctx context.Context, url string) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		for sleep(ctx, 2*heartbeatEvery) {
			if o.peers.isDead(ctx, o.Store, url) {
				return
			}
		}
	}()
	return ctx, cancel
}

// peers remembers which replicas are alive, so that any number of forwarded sockets cost one query a second.
type peers struct {
	mu     sync.Mutex
	urls   []string
	readAt time.Time
}

// isDead is false while Postgres cannot tell.
func (p *peers) isDead(ctx context.Context, s *store.Store, url string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.readAt) > heartbeatEvery {
		urls, err := s.LiveReplicaURLs(ctx)
		if err != nil {
			return false
		}
		p.urls, p.readAt = urls, time.Now()
	}
	return !slices.Contains(p.urls, url)
}
