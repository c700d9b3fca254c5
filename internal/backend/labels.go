package backend

import (
	"context"
	"time"
)

// Labeller is a Backend whose resources carry the labels of the installation that made them. Lite's have none.
type Labeller interface {
	// Labelled is List, for this installation's resources alone.
	Labelled(ctx context.Context) (map[string]Listed, error)
	// WithOrigin gives a Backend whose creates also put a record in the labels, unless it is too large for them.
	WithOrigin(record []byte) Backend
}

// Listed is a resource by the names that the service's own clients use.
type Listed struct {
	Path string `json:"path"`
	// Topic is what a subscription reads.
	Topic string `json:"topic,omitempty"`
	// Origin is the record that it was created with, if any.
	Origin []byte `json:"-"`
	// Retention is how long a topic keeps acknowledged messages.
	Retention time.Duration `json:"-"`
}
