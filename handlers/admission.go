package handlers

import (
	"context"
	"io"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	// admissionWait rides out a burst. Anything longer is a backend that has stalled.
	admissionWait = time.Second
	// requestOverhead stands for a request's goroutine and buffers, so that tiny ones are bounded too.
	requestOverhead = 16 << 10
	// trustedLength is the most that is set aside on a Content-Length's word alone.
	trustedLength = 256 << 10
)

var errTooManyPending = pulsar.Refuse(pulsar.Unavailable, "Too many messages are waiting to be stored, so none of these was: retry later")

// admit bounds the memory of all publishes in progress, until their requests have been answered or passed on.
// A small body counts before it is read. A large one counts as it is read, so that a stalled upload holds little.
func (a *API) admit(r *request) error {
	if r.admitted != nil {
		return nil
	}
	r.admitted = &admittedBody{ReadCloser: r.gin.Request.Body, ctx: r.ctx, budget: a.pending}
	if length := r.gin.Request.ContentLength; length >= 0 && length <= trustedLength {
		return r.admitted.reserve(length + requestOverhead)
	}
	r.gin.Request.Body = r.admitted
	return r.admitted.reserve(requestOverhead)
}

type admittedBody struct {
	io.ReadCloser
	ctx      context.Context
	budget   *semaphore.Weighted
	reserved int64
}

func (b *admittedBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	if refused := b.reserve(int64(n)); refused != nil {
		return 0, refused
	}
	return n, err
}

func (b *admittedBody) release() {
	if b != nil {
		b.budget.Release(b.reserved)
	}
}

func (b *admittedBody) reserve(bytes int64) error {
	if bytes > 0 && !b.budget.TryAcquire(bytes) {
		ctx, cancel := context.WithTimeout(b.ctx, admissionWait)
		defer cancel()
		if b.budget.Acquire(ctx, bytes) != nil {
			return errTooManyPending
		}
	}
	b.reserved += bytes
	return nil
}
