package auth

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pulsub/pulsub/internal/base/parallel"
	"github.com/pulsub/pulsub/internal/control/catalog"
)

// watchEvery is how long something that lasts can outlive its grant.
const watchEvery = 500 * time.Millisecond

// watcher repeats the checks of all that lasts after one shared Sync.
type watcher struct {
	mu      sync.Mutex
	watches map[*watch]struct{}
}

type watch struct {
	check func() error
	end   context.CancelCauseFunc
}

// Watch is for work that lasts, such as a socket. The context that it gives ends when the caller's token
// expires or check fails, with that refusal as its cause. check must not block. Call stop when the work is over.
func (a *Authority) Watch(ctx context.Context, caller Caller, check func() error) (watched context.Context, stop func()) {
	if caller.Superuser && caller.Expires.IsZero() {
		return ctx, func() {}
	}
	watched, end := context.WithCancelCause(ctx)
	stopExpiry := func() bool { return false }
	if !caller.Expires.IsZero() {
		stopExpiry = time.AfterFunc(time.Until(caller.Expires), func() { end(errExpired) }).Stop
	}
	w := &watch{check: check, end: end}
	if !caller.Superuser {
		a.watcher.locked(func() { a.watcher.watches[w] = struct{}{} })
	}
	return watched, func() {
		stopExpiry()
		a.watcher.locked(func() { delete(a.watcher.watches, w) })
		end(nil)
	}
}

func (w *watcher) locked(act func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	act()
}

func (w *watcher) start(tasks *parallel.Tasks, metadata *catalog.Catalog) {
	w.watches = map[*watch]struct{}{}
	tasks.Every(watchEvery, func(ctx context.Context) {
		var all []*watch
		w.locked(func() { all = slices.Collect(maps.Keys(w.watches)) })
		// While Postgres is down no grant changes, and no message moves.
		if len(all) == 0 || metadata.Sync(ctx) != nil {
			return
		}
		for _, one := range all {
			if err := one.check(); err != nil {
				one.end(err)
			}
		}
	})
}
