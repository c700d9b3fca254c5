package handlers

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"slices"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/internal/admin/topics"
	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/pulsar"
)

const jsonType = "application/json"

// serve turns a handler's error into Pulsar's error body, or passes the request on to the topic's owner.
func (a *API) serve(handle func(*request) error) gin.HandlerFunc {
	return func(c *gin.Context) {
		r := &request{gin: c, ctx: c.Request.Context(), bodies: a.bodies}
		defer func() { r.admitted.release() }()
		began := time.Now()
		err := a.handleOrForward(r, handle)
		if err != nil && !c.Writer.Written() {
			err = whyEnded(r.ctx, err)
			r.fail(err)
		}
		a.log(r, time.Since(began), err)
	}
}

func (a *API) handleOrForward(r *request, handle func(*request) error) (err error) {
	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // net/http compares it so.
			panic(cause)
		} else if cause != nil {
			a.Logger.Error("a handler panicked", "cause", cause, "stack", string(debug.Stack()))
			err = errors.New("internal error: see the server's log")
		}
	}()
	return a.atOwner(r, handle)
}

func (a *API) log(r *request, took time.Duration, err error) {
	level := slog.LevelDebug
	switch status := r.gin.Writer.Status(); {
	case status == http.StatusInternalServerError:
		level = slog.LevelError
	case r.gin.Writer.Header().Get(movedHeader) != "": // The replica that asked tries again.
	// An outage fails every request alike, and a line for each would bury the cause.
	case status == http.StatusServiceUnavailable && r.ctx.Err() == nil && a.outageLog.Allow():
		level = slog.LevelWarn
	}
	if a.Logger.Enabled(r.ctx, level) {
		a.Logger.Log(r.ctx, level, "request", "method", r.gin.Request.Method, "path", r.gin.Request.URL.EscapedPath(),
			"status", r.gin.Writer.Status(), "took", took, "error", err)
	}
}

// fail never adds a key named code: Go's admin client would take it for the status.
func (r *request) fail(err error) {
	if !r.bodyRead {
		limitBodyTime(r.gin.Writer, r.gin.Request, refusedBodyTimeout)
	}
	status := pulsar.StatusOf(err)
	if status == http.StatusServiceUnavailable {
		r.gin.Header("Retry-After", "1")
	}
	if status == http.StatusUnauthorized {
		r.gin.Header("WWW-Authenticate", "Bearer")
	}
	reason := err.Error()
	if errors.Is(err, backend.ErrNotFound) {
		reason += ". If it was deleted at Google, POST the topic's createMissedPartitions to restore it (docs/operate/troubleshooting.md)"
	}
	body, _ := json.Marshal(map[string]string{"reason": reason}) //nolint:errchkjson // Strings always marshal.
	r.send(status, jsonType, body)
}

// Header values that every reply shares. net/http only reads them.
var noSniff, isJSON = []string{"nosniff"}, []string{jsonType}

// measuredBody is a size up to which net/http works out the Content-Length by itself.
const measuredBody = 1 << 10

func (r *request) send(status int, contentType string, body []byte) {
	header := r.gin.Writer.Header()
	header["X-Content-Type-Options"], header["Content-Type"] = noSniff, isJSON
	if contentType != jsonType {
		header.Set("Content-Type", contentType)
	}
	if len(body) > measuredBody {
		header.Set("Content-Length", strconv.Itoa(len(body)))
	}
	r.gin.Writer.WriteHeader(status)
	if len(body) > largeReply {
		writeLarge(r.gin.Writer, body)
		return
	}
	_, _ = r.gin.Writer.Write(body) // A caller that has left needs no answer.
}

// rendered answers with JSON that is ready, unless err is set.
func (r *request) rendered(body []byte, err error) error {
	if err == nil {
		r.send(http.StatusOK, jsonType, body)
	}
	return err
}

// json answers with a value, unless err is set.
func (r *request) json(value any, err error) error {
	if err != nil {
		return err
	}
	return r.rendered(json.Marshal(value))
}

// names answers with an array, never null, on which Java's client fails.
func (r *request) names(names []string, err error) error {
	return r.json(orEmpty(names), err)
}

func orEmpty(names []string) []string {
	if names == nil {
		return []string{}
	}
	return names
}

func (r *request) text(text string, err error) error {
	if err == nil {
		r.send(http.StatusOK, "text/plain; charset=utf-8", []byte(text))
	}
	return err
}

// done answers 204, unless err is set.
func (r *request) done(err error) error { return r.empty(http.StatusNoContent, err) }

func (r *request) empty(status int, err error) error {
	if err == nil {
		r.gin.Status(status)
	}
	return err
}

// changed answers a change of a topic.
func (r *request) changed(outcome topics.Outcome, err error) error {
	if outcome.Leftovers {
		r.warn("Done, but some Google resources could not be removed yet; pulsub keeps trying")
	}
	return r.done(err)
}

// warn tells that a request did less than it seems to. text must be ASCII, and not come from the request.
func (r *request) warn(text string) {
	// A handler runs again if the topic's owner has moved.
	if warning := fmt.Sprintf("299 pulsub %q", text); !slices.Contains(r.gin.Writer.Header().Values("Warning"), warning) {
		r.gin.Writer.Header().Add("Warning", warning)
	}
}
