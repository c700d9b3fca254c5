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
)

var errTooManyPending = pulsar.Refuse(pulsar.Unavailable, "Too many messages are waiting to be stored, so none of these was: retry later")

// admit bounds the memory of all publishes in progress. A body counts before it is read, or if its length
// is not known, as it is read.
func (a *API) admit(r *request) (release func(), err error) {
	body := &admittedBody{ReadCloser: r.gin.Request.Body, ctx: r.ctx, budget: a.pending}
	length := max(r.gin.Request.ContentLength, int64(len(r.body)))
	if err := body.reserve(min(length, MaxPublishBody) + requestOverhead); err != nil {
		return nil, err
	}
	if r.gin.Request.ContentLength < 0 && !r.bodyRead {
		r.gin.Request.Body = body
	}
	return func() { a.pending.Release(body.reserved) }, nil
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
