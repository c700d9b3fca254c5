package pubsub

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/pulsub/pulsub/internal/backend"
)

const (
	// callsPerConnection is under Google's 100, beyond which a call waits in silence for another to end.
	callsPerConnection = 90
	// maxConnections has room for a stream on each of a project's 10,000 subscriptions, twice over.
	maxConnections = 256
)

var errClosed = fmt.Errorf("%w: the backend is closed", backend.ErrUnavailable)

// pool holds clients of one connection each, and adds one when all are full.
// It never shrinks: gRPC closes a connection that has been idle for half an hour.
type pool[C io.Closer] struct {
	dial func() (C, error)

	mu      sync.Mutex
	members []*member[C]
	closed  bool
}

type member[C io.Closer] struct {
	client C
	calls  int
}

// acquire finds room for one call or stream. The caller releases it.
func (p *pool[C]) acquire() (*member[C], error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errClosed
	}
	for _, m := range p.members {
		if m.calls < callsPerConnection {
			m.calls++
			return m, nil
		}
	}
	if len(p.members) == maxConnections {
		return nil, fmt.Errorf("%w: %d calls are already in flight", backend.ErrUnavailable, maxConnections*callsPerConnection)
	}
	client, err := p.dial()
	if err != nil {
		return nil, fmt.Errorf("%w: set up the Google client: %w", backend.ErrRefused, err)
	}
	m := &member[C]{client: client, calls: 1}
	p.members = append(p.members, m)
	return m, nil
}

func (p *pool[C]) release(m *member[C]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.calls--
}

// use runs one call.
func (p *pool[C]) use(call func(C) error) error {
	m, err := p.acquire()
	if err != nil {
		return err
	}
	defer p.release(m)
	return call(m.client)
}

// close ends the calls in flight too.
func (p *pool[C]) close() error {
	p.mu.Lock()
	members := p.members
	p.members, p.closed = nil, true
	p.mu.Unlock()

	var err error
	for _, m := range members {
		err = errors.Join(err, m.client.Close())
	}
	return err
}
