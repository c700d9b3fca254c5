package lite

import (
	"cmp"
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A stream reads no further requests while this many, or this many bytes of them, wait.
const (
	inboxRequests = 1000
	inboxBytes    = 8 * mib
)

var errStopping = status.Error(codes.Unavailable, "the local service is stopping")

// serveStream runs a stream's handler with a context that also ends with the connection and the service.
func (s *Service) serveStream(stream grpc.ServerStream, handle func(context.Context, *broker) error) error {
	b := s.broker.Load()
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	s.helpers.Go(func() {
		select {
		case <-ctx.Done():
		case <-b.db.Done():
		case <-s.stopping:
		}
		cancel()
	})
	err := handle(ctx, b)
	switch {
	case errors.Is(err, io.EOF):
		return nil
	case ctx.Err() != nil && stream.Context().Err() == nil:
		return cmp.Or(b.db.Err(), errStopping)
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
	s.helpers.Go(func() {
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
