package lite

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/pulsub/pulsub/internal/app/embedded/google/host"
	"google.golang.org/grpc/status"
)

// A stream reads no further requests while this many, or this many bytes of them, wait.
const (
	inboxRequests = 1000
	inboxBytes    = 8 * mib
)

type requests[Request any] interface {
	Context() context.Context
	Recv() (Request, error)
}

// serveStream runs a stream's handler on its first request, with a context that also ends with the connection and the service.
func serveStream[Request any](s *Service, stream requests[Request], handle func(ctx context.Context, b *broker, first Request) error) error {
	b := s.broker.Load()
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	s.config.Streams.Go(func() {
		select {
		case <-ctx.Done():
		case <-b.db.Done():
		case <-s.config.Stopping:
		}
		cancel()
	})
	first, err := stream.Recv()
	if err == nil {
		err = handle(ctx, b, first)
	}
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case ctx.Err() != nil && stream.Context().Err() == nil:
		return cmp.Or(b.db.Err(), host.ErrStopping)
	}
	return err
}

func ended(ctx context.Context) error { return status.FromContextError(ctx.Err()).Err() }

// inbox reads a stream's requests ahead, so that its handler can wait for other things too,
// and can serve all that came during one commit with the next.
type inbox[T any] struct {
	// items is closed after the last, and err then says why.
	items chan T
	err   error
}

// receive fills an inbox until next fails or ctx ends.
func receive[T any](ctx context.Context, s *Service, next func() (T, error)) *inbox[T] {
	in := &inbox[T]{items: make(chan T, inboxRequests)}
	s.config.Streams.Go(func() {
		defer close(in.items)
		for {
			var item T
			if item, in.err = next(); in.err != nil {
				return
			}
			select {
			case in.items <- item:
			case <-ctx.Done():
				in.err = ended(ctx)
				return
			}
		}
	})
	return in
}

// take waits for an item, and returns it with all others that have come.
func (in *inbox[T]) take(ctx context.Context) ([]T, error) {
	select {
	case <-ctx.Done():
		return nil, ended(ctx)
	case first, ok := <-in.items:
		if !ok {
			return nil, in.err
		}
		taken := []T{first}
		for range len(in.items) {
			taken = append(taken, <-in.items)
		}
		return taken, nil
	}
}
