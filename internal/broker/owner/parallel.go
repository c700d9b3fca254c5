package owner

import (
	"context"
	"time"

	"github.com/pulsub/pulsub/internal/base/parallel"
)

// allWithin calls the backend for each item, width at a time, with one deadline for all. A failure stops no other call.
func allWithin[T any](ctx context.Context, wait time.Duration, width int, items []T, call func(context.Context, T) error) error {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return parallel.All(width, items, func(item T) error { return call(ctx, item) })
}
