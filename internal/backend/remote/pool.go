package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/pulsub/pulsub/internal/backend"
	"google.golang.org/api/option"
)

const (
	// callsPerConnection is under Google's 100, beyond which a call waits in silence for another to end.
	callsPerConnection = 90
	// maxConnections has room for a stream on each of a project's 10,000 subscriptions, twice over.
	maxConnections = 256
)

// ErrClosed is the error of every call after Close.
var ErrClosed = fmt.Errorf("%w: the backend is closed", backend.ErrUnavailable)

// Pool holds clients of one connection each, and adds one when all are full.
// It never shrinks: gRPC closes a connection that has been idle for half an hour.
type Pool[C io.Closer] struct {
	Dial func() (C, error)

	mu      sync.Mutex
	members []*Member[C]
	closed  bool
}

// Member is one connection of a Pool.
type Member[C io.Closer] struct {
	Client C
	calls  int
}

// Acquire finds room for one call or stream. The caller releases it.
func (p *Pool[C]) Acquire() (*Member[C], error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, ErrClosed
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
	client, err := p.Dial()
	if err != nil {
		return nil, fmt.Errorf("%w: set up the Google client: %w", backend.ErrRefused, err)
	}
	m := &Member[C]{Client: client, calls: 1}
	p.members = append(p.members, m)
	return m, nil
}

// Release undoes Acquire.
func (p *Pool[C]) Release(m *Member[C]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m.calls--
}

// Load gives the number of connections, and of the calls on them.
func (p *Pool[C]) Load() (connections, calls int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.members {
		calls += m.calls
	}
	return len(p.members), calls
}

// Use runs one call.
func (p *Pool[C]) Use(call func(C) error) error {
	m, err := p.Acquire()
	if err != nil {
		return err
	}
	defer p.Release(m)
	return call(m.Client)
}

// Close ends the calls in flight too.
func (p *Pool[C]) Close() error {
	p.mu.Lock()
	members := p.members
	p.members, p.closed = nil, true
	p.mu.Unlock()

	var err error
	for _, m := range members {
		err = errors.Join(err, m.Client.Close())
	}
	return err
}

// Constructor makes one of the library's clients.
type Constructor[C any] = func(context.Context, ...option.ClientOption) (C, error)

// Dialer makes clients, from which strip takes the library's timeouts and retries.
func Dialer[C any](ctx context.Context, dial Constructor[C], options []option.ClientOption, strip func(C)) func() (C, error) {
	return func() (C, error) {
		client, err := dial(ctx, options...)
		if err == nil {
			strip(client)
		}
		return client, err
	}
}

// Call runs one unary call under a policy.
func Call[C io.Closer, T any](ctx context.Context, p Policy, clients *Pool[C], rpc func(context.Context, C) (T, error)) (T, error) {
	var reply T
	err := p.Run(ctx, func(ctx context.Context) error {
		return clients.Use(func(client C) (err error) {
			reply, err = rpc(ctx, client)
			return err
		})
	})
	return reply, err
}
