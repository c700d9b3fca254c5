package replica

import (
	"errors"
	"maps"
	"sync"
	"time"
)

// rememberFor bounds the extra hop of a caller that cannot tell that its request was passed on a second time.
const rememberFor = 5 * time.Second

// ElsewhereError says that another replica owns the topic, and has to serve the request.
type ElsewhereError struct {
	URL string
	// remembered says that Postgres was not asked just now, so the answer may be out of date.
	remembered bool
	// forget, unless nil, has the next request ask Postgres.
	forget func()
}

func (e *ElsewhereError) Error() string { return "the topic is owned by " + e.URL }

// IsElsewhere tells whether err is an ElsewhereError.
func IsElsewhere(err error) bool {
	_, elsewhere := errors.AsType[*ElsewhereError](err)
	return elsewhere
}

// OwnerCache remembers which replica has a topic or a worker, so that a request that is passed on costs no query.
// A wrong answer costs only a hop: no replica serves what it has no lease of.
type OwnerCache[K comparable] struct {
	peers *peers

	mu      sync.Mutex
	known   map[K]location
	sweptAt time.Time
}

type location struct {
	url string
	at  time.Time
}

// NewOwnerCache makes an empty memory.
func NewOwnerCache[K comparable](r *Replica) *OwnerCache[K] {
	return &OwnerCache[K]{peers: r.peers, known: map[K]location{}}
}

// Recall gives an ElsewhereError, or nil. It names no replica that is late or stopping.
func (w *OwnerCache[K]) Recall(key K) error {
	w.mu.Lock()
	seen, known := w.known[key]
	w.mu.Unlock()
	if !known || time.Since(seen.at) > rememberFor || !w.peers.takesWork(seen.url) {
		return nil
	}
	return &ElsewhereError{URL: seen.url, remembered: true, forget: func() { w.forget(key) }}
}

// Remember notes what Postgres has just said, and gives it as an ElsewhereError.
func (w *OwnerCache[K]) Remember(key K, url string) error {
	now := time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	if now.Sub(w.sweptAt) > rememberFor {
		w.sweptAt = now
		maps.DeleteFunc(w.known, func(_ K, seen location) bool { return now.Sub(seen.at) > rememberFor })
	}
	w.known[key] = location{url: url, at: now}
	return &ElsewhereError{URL: url, forget: func() { w.forget(key) }}
}

func (w *OwnerCache[K]) forget(key K) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.known, key)
}
