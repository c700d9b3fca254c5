// Package parallel runs goroutines: a service's Tasks, and a call for each item of a slice, a bounded number at a time.
// Each function for slices returns the first error, once no call is in flight. They differ in what a failure does to the other calls.
package parallel

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// All makes every call, whatever fails.
func All[T any](width int, items []T, call func(T) error) error {
	var group errgroup.Group
	group.SetLimit(width)
	for _, item := range items {
		group.Go(func() error { return call(item) })
	}
	return group.Wait()
}

// CancelOnError starts no call after one has failed or ctx has ended, and cancels those in flight.
func CancelOnError[T any](ctx context.Context, width int, items []T, call func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(width)
	for _, item := range items {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return call(ctx, item)
		})
	}
	return group.Wait()
}

// StopOnError is CancelOnError that lets the calls in flight finish: a cancelled one might take effect later.
func StopOnError[T any](ctx context.Context, width int, items []T, call func(context.Context, T) error) error {
	return CancelOnError(ctx, width, items, func(_ context.Context, item T) error { return call(ctx, item) })
}
