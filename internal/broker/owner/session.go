package owner

import (
	"context"
	"fmt"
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
	if err := o.Store.BreakNote(ctx, time.Now(), o.SuspectAfter); err != nil {
		return nil, err
	}
	session, err := o.Store.SessionOpen(ctx, o.URL, sessionTTL)
	if err != nil {
		return nil, err
	}
	if err := o.heartbeat(ctx, session); err != nil {
		closeSession(ctx, session)
		return nil, err
	}
	return session, nil
}

func closeSession(ctx context.Context, session *store.Session) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	session.Close(ctx)
}

// keepSession sends heartbeats, and starts a new session whenever one is lost.
func (o *Owner) keepSession(ctx context.Context, session *store.Session) {
	for {
		err := o.beat(ctx, session)
		o.life.Store(nil)
		o.unloadAll()
		closeSession(ctx, session)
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
		if err := o.heartbeat(ctx, session); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (o *Owner) heartbeat(ctx context.Context, session *store.Session) error {
	load := o.load()
	shown := &load
	if o.leaving.Load() {
		shown = nil
	}
	sent := time.Now()
	ctx, cancel := context.WithTimeout(ctx, sessionTTL)
	defer cancel()
	alive, err := session.Heartbeat(ctx, shown)
	if err == nil {
		o.peers.update(sent, load, alive)
		o.life.Store(&life{id: session.ID, validUntil: sent.Add(sessionTTL)})
	}
	return err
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
