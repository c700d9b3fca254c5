// Package sockets speaks Pulsar's WebSocket protocol: producers, consumers and readers.
//
// A session is opened before the upgrade, so that a refusal can be an HTTP status, and is then served on a
// Conn until either side ends it. Subscription types, redelivery and order are package dispatch's work.
package sockets

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pulsub/pulsub/internal/admin/topics"
	"github.com/pulsub/pulsub/internal/broker/owner"
	"github.com/pulsub/pulsub/internal/control/catalog"
	"github.com/pulsub/pulsub/internal/control/replica"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/session/relay"
)

const (
	// MaxQueue is the default and the cap of receiverQueueSize, as in Pulsar, and of maxPendingMessages.
	MaxQueue = 1000

	// A client sees its socket closed a moment before its place is free. So one that comes straight back
	// is refused only if the place is still taken after a few more looks.
	conflictLooks = 5
	conflictPause = 50 * time.Millisecond
	// lookTimeout keeps a database outage from delaying a close frame for long.
	lookTimeout = 2 * time.Second
)

// ErrMoved tells a client to come back. End the context of Serve with it when the server stops.
var ErrMoved = errors.New("the server is stopping, or the topic is moving to another replica: reconnect")

// Service opens sessions. Those on one topic fail with an *replica.ElsewhereError if another replica owns it.
type Service struct {
	Owner   *owner.Owner
	Catalog *catalog.Catalog
	Replica *replica.Replica
	Topics  *topics.Service
	Relay   *relay.Relay
	// Pending bounds the bytes of all publishes in progress, over HTTP too. Its size is MaxPendingBytes.
	Pending         *semaphore.Weighted
	MaxPendingBytes int64
	// Peers dials other replicas.
	Peers  *http.Client
	Logger *slog.Logger
}

// Session is a producer, a consumer or a reader.
type Session interface {
	// Serve returns once the socket has been closed. The cause of ctx's end is what the client is told.
	Serve(ctx context.Context, conn *Conn)
	// Close gives up the session's place on its topics. It must be called, also if Serve never was.
	Close()
}

// whyGone tells why the owner has let go of a session: its topic or subscription is deleted, or else has moved.
func (s *Service) whyGone(ctx context.Context, topic pulsar.Topic, subscription string) error {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	if missing := s.Relay.Exists(ctx, topic, subscription); pulsar.KindOf(missing) == pulsar.NotFound {
		return missing
	}
	return ErrMoved
}

// despiteLeavers calls connect again for a moment while it reports a conflict.
func despiteLeavers[T any](ctx context.Context, connect func() (T, error)) (T, error) {
	for looks := 0; ; looks++ {
		connected, err := connect()
		if pulsar.KindOf(err) != pulsar.Conflict || looks == conflictLooks || !pause(ctx, conflictPause) {
			return connected, err
		}
	}
}

// pause tells whether the time passed before ctx ended.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}

// put sends on a channel, unless ctx ends first.
func put[T any](ctx context.Context, channel chan<- T, value T) error {
	select {
	case channel <- value:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
