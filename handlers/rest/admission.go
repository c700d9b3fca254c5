package rest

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
	// maxAdminBodies is for the bodies above smallBody of all other requests. The number of connections bounds smaller ones.
	maxAdminBodies = 32 << 20
	smallBody      = 16 << 10
)

var (
	errTooManyPending = pulsar.Refuse(pulsar.Unavailable, "Too many messages are waiting to be stored, so none of these was: retry later")
	errTooManyBodies  = pulsar.Refuse(pulsar.Unavailable, "Too many large requests are in progress, so nothing was done: retry later")
)

// AdmitPublish bounds the memory of all publishes in progress, until their requests have been answered or passed on.
func (r *Request) AdmitPublish(budget *semaphore.Weighted) error {
	return r.admitTo(budget, errTooManyPending)
}

// admitTo counts a small body before it is read. A large one counts as it is read, so that a stalled upload holds little.
func (r *Request) admitTo(budget *semaphore.Weighted, refusal error) error {
	if r.admitted != nil {
		return nil
	}
	r.admitted = &admittedBody{ReadCloser: r.Gin.Request.Body, ctx: r.Ctx, budget: budget, refusal: refusal}
	if length := r.Gin.Request.ContentLength; length >= 0 && length <= trustedLength {
		return r.admitted.reserve(length + requestOverhead)
	}
	r.Gin.Request.Body = r.admitted
	return r.admitted.reserve(requestOverhead)
}

type admittedBody struct {
	io.ReadCloser
	ctx      context.Context
	budget   *semaphore.Weighted
	refusal  error
	reserved int64
	// waited is over all reads, or large bodies that crowd each other would crawl instead of being refused.
	waited time.Duration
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
		began := time.Now()
		ctx, cancel := context.WithTimeout(b.ctx, admissionWait-b.waited)
		defer cancel()
		if b.budget.Acquire(ctx, bytes) != nil {
			return b.refusal
		}
		b.waited += time.Since(began)
	}
	b.reserved += bytes
	return nil
}
