package rest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/pulsub/pulsub/internal/control/client"
	"github.com/pulsub/pulsub/internal/control/replica"
	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	// passedOn is set in gin's context once a request has gone to the owner.
	passedOn = "passedOn"
	// movedHeader tells the forwarding replica that nothing was done, and that it should look the owner up again.
	movedHeader = "X-Pulsub-Moved"
)

// atOwner runs a handler, and passes the request on if that names another replica.
func (a *Router) atOwner(r *Request, handle func(*Request) error) error {
	local := func() error { return handle(r) }
	if r.Gin.GetHeader(client.CallerHeader) == "" {
		return a.config.Replica.AtOwner(r.Ctx, local, func(ctx context.Context, url string) error { return a.forward(ctx, r, url) })
	}
	err := replica.Here(local)
	if replica.IsElsewhere(err) {
		r.Gin.Header(movedHeader, "true")
		return pulsar.Refuse(pulsar.Unavailable, "The topic has moved to another replica: retry")
	}
	return err
}

// Drain ends the receives that wait at other replicas, so that the server can finish its requests.
func (a *Router) Drain() { a.endWaiting() }

// forward has the topic's owner answer.
func (a *Router) forward(ctx context.Context, r *Request, ownerURL string) (err error) {
	target, err := url.Parse(ownerURL)
	if err != nil {
		return err
	}
	// These may wait for minutes.
	if route := r.Gin.FullPath(); strings.HasSuffix(route, "/receive") || strings.HasSuffix(route, "/presence") {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(a.waiting, cancel)()
	}
	proxy := httputil.ReverseProxy{
		Transport: a.config.Peers, ErrorLog: slog.NewLogLogger(a.config.Logger.Handler(), slog.LevelDebug),
		Rewrite: func(forwarded *httputil.ProxyRequest) {
			forwarded.SetURL(target)
			forwarded.Out.Header.Set(client.CallerHeader, r.Address())
			forwarded.Out.Header.Del("Expect")
			forwarded.Out.Body, forwarded.Out.ContentLength, forwarded.Out.TransferEncoding = http.NoBody, int64(len(r.body)), nil
			if len(r.body) > 0 {
				forwarded.Out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(r.body)), nil }
				forwarded.Out.Body, _ = forwarded.Out.GetBody()
			}
		},
		ModifyResponse: func(reply *http.Response) error {
			if reply.Header.Get(movedHeader) != "" {
				return replica.ErrNotReached
			}
			return nil
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) { err = forwardingError(cause) },
	}
	r.Gin.Set(passedOn, true)
	proxy.ServeHTTP(r.Gin.Writer, r.Gin.Request.WithContext(ctx))
	r.Gin.Set(passedOn, !errors.Is(err, replica.ErrNotReached))
	return err
}

func forwardingError(cause error) error {
	if failed, ok := errors.AsType[*net.OpError](cause); (ok && failed.Op == "dial") || errors.Is(cause, replica.ErrNotReached) {
		return replica.ErrNotReached
	}
	return pulsar.Refuse(pulsar.Unavailable, "The replica that owns the topic did not answer, and may or may not have done what was asked: %v", cause)
}

// AuditedElsewhere tells that a request has gone on to its owner, or back to the replica that passed it on.
func AuditedElsewhere(c *gin.Context) bool {
	return c.GetBool(passedOn) || c.Writer.Header().Get(movedHeader) != ""
}
