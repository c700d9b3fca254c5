package handlers

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/pulsub/pulsub/internal/broker/owner"
)

// atOwner runs a handler, and passes the request on if that names another replica. It tries again while the
// request is known not to have reached the owner.
func (a *API) atOwner(r *request, handle func(*request) error) error {
	for attempt := 1; ; attempt++ {
		err := handle(r)
		elsewhere, ok := errors.AsType[*owner.ElsewhereError](err)
		if !ok {
			return err
		}
		// Whoever passed the request on may know better than this replica's memory.
		if elsewhere.Remembered && r.gin.GetHeader(clientHeader) != "" && attempt < forwardAttempts {
			elsewhere.Forget()
			continue
		}
		if err = a.passOn(r, elsewhere.URL); err != nil {
			elsewhere.Forget()
		}
		if !errors.Is(err, errOwnerGone) || attempt == forwardAttempts {
			return err
		}
		// After a handover the first lookup finds the new owner.
		if attempt > 1 {
			time.Sleep(forwardPause)
		}
	}
}

// passOn is forward, except that a request that may wait for minutes ends when this replica stops.
func (a *API) passOn(r *request, ownerURL string) error {
	if route := r.gin.FullPath(); strings.HasSuffix(route, "/receive") || strings.HasSuffix(route, "/presence") {
		whole := r.ctx
		ctx, cancel := context.WithCancel(whole)
		defer cancel()
		defer context.AfterFunc(a.waiting, cancel)()
		r.ctx = ctx
		defer func() { r.ctx = whole }()
	}
	return a.forward(r, ownerURL)
}

// Drain ends the receives that wait at other replicas, so that the server can finish its requests.
func (a *API) Drain() { a.endWaiting() }
