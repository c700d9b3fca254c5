package catalog

import (
	"context"
	"sync/atomic"
)

type syncedKey struct{}

// JustSynced lets the next Sync under ctx, and no later one, return at once. It is for a request that
// has had its Sync already, for the check of its caller's rights.
func JustSynced(ctx context.Context) context.Context {
	return context.WithValue(ctx, syncedKey{}, new(atomic.Bool))
}

func wasJustSynced(ctx context.Context) bool {
	used, ok := ctx.Value(syncedKey{}).(*atomic.Bool)
	return ok && !used.Swap(true)
}
