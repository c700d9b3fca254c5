package ingest

import (
	"errors"
	"sync"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
)

// activity is what a pump has seen of its stream. Google has no call that tells how far a subscription has been
// read, but a stream that stays open for longer than an ack deadline is given the oldest waiting message of every key.
type activity struct {
	mu sync.Mutex
	// quietSince is when the open stream last had anything to do, or zero while it is closed or has a delivery in hand.
	quietSince time.Time
	// goneSince is the start of an unbroken run of answers that the subscription does not exist.
	goneSince time.Time
	// watchedSince starts the period that storedUntil judges next. It is zero while the stream is closed.
	watchedSince time.Time
	// oldest is Google's time of the oldest message in hand during that period, and inHand that of the present delivery.
	oldest, inHand time.Time
	heldUp         bool
}

func (a *activity) opened(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.quietSince, a.watchedSince = now, now
}

func (a *activity) closed(now time.Time, cause error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	worked := !a.quietSince.IsZero() && now.Sub(a.quietSince) > maxPause
	a.quietSince, a.watchedSince = time.Time{}, time.Time{}
	if !errors.Is(cause, backend.ErrNotFound) {
		a.goneSince = time.Time{}
	} else if worked || a.goneSince.IsZero() {
		a.goneSince = now
	}
}

func (a *activity) took(deliveries []backend.Delivery) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for i := range deliveries {
		a.inHand = earlier(a.inHand, deliveries[i].TakenAt)
	}
	a.quietSince, a.goneSince, a.oldest = time.Time{}, time.Time{}, earlier(a.oldest, a.inHand)
}

func (a *activity) failed() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.heldUp = true
}

func (a *activity) finished(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.quietSince, a.inHand = now, time.Time{}
}

// isQuiet tells that the stream has been open since a time, with nothing to do.
func (a *activity) isQuiet(since time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return !a.quietSince.IsZero() && !a.quietSince.After(since)
}

// isGone tells that the subscription has not existed since a time.
func (a *activity) isGone(since time.Time) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return !a.goneSince.IsZero() && !a.goneSince.After(since) && a.watchedSince.IsZero()
}

// startOver distrusts what was seen so far.
func (a *activity) startOver(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.watchedSince.IsZero() {
		a.watchedSince = now
	}
}

// storedUntil moves the time before which nothing waits, once the stream has been open for a period.
func (a *activity) storedUntil(known, now time.Time, period time.Duration) time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.watchedSince.IsZero() || now.Sub(a.watchedSince) < period {
		return known
	}
	until := earlier(a.watchedSince, a.oldest)
	// A pump that is held up reads no further, so older messages of other keys may not have shown.
	if a.heldUp {
		until = earlier(until, known)
	}
	a.watchedSince, a.oldest, a.heldUp = now, a.inHand, a.heldUp && !a.inHand.IsZero()
	return until
}

// earlier takes the zero time for none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
