package backend

import (
	"context"
	"fmt"
)

// A subscription that holds its name and is of no use is also ErrNotFound.
var (
	// ErrOrphaned is one that has outlived its topic. It never attaches again. On Pub/Sub it still delivers its backlog.
	ErrOrphaned = fmt.Errorf("%w: it has lost its topic", ErrNotFound)
	// ErrDetached is one that was cut off from its topic, and has dropped its backlog.
	ErrDetached = fmt.Errorf("%w: it has been detached", ErrNotFound)
	// ErrAltered is one that reads another topic, or that can expire, filter or reorder.
	ErrAltered = fmt.Errorf("%w: the one of its name lacks pulsub's settings", ErrNotFound)
)

// Inspector is a Backend whose subscriptions have settings that pulsub depends on.
type Inspector interface {
	// InspectSubscription is CheckSubscription, and tells these errors apart.
	InspectSubscription(ctx context.Context, topic, subscription string) error
}
