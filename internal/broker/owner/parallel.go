package owner

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

// allWithin calls the backend for each item, width at a time, with one deadline for all. A failure stops no other call.
func allWithin[T any](ctx context.Context, wait time.Duration, width int, items []T, call func(context.Context, T) error) error {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	var calls errgroup.Group
	calls.SetLimit(width)
	for _, item := range items {
		calls.Go(func() error { return call(ctx, item) })
	}
	return calls.Wait()
}
