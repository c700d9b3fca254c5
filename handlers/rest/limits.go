package rest

import (
	"bytes"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	// MaxDepth bounds the nesting of a JSON body. Decoders recurse, so depth costs stack.
	MaxDepth = 100

	bodyTimeout = time.Minute
	// refusedBodyTimeout is how long a refusal waits for the rest of a body, so that the connection can be used again.
	refusedBodyTimeout = time.Second

	// Replies above largeReply count towards maxUnsent. Past that, each new one must be read within hurriedReply.
	largeReply   = 256 << 10
	maxUnsent    = 128 << 20
	hurriedReply = 10 * time.Second
)

var errTooDeep = pulsar.Refuse(pulsar.TooLarge, "The request body is nested deeper than the limit of %d levels", MaxDepth)

// LimitBodyTime must come before the router. It also covers a body that no handler reads, for which net/http would wait without end.
// net/http lifts the deadline when the body ends.
func LimitBodyTime(w http.ResponseWriter, r *http.Request) { limitBodyTime(w, r, bodyTimeout) }

func limitBodyTime(w http.ResponseWriter, r *http.Request, limit time.Duration) {
	if r.ContentLength != 0 {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(limit))
	}
}

// unsent counts the bytes of the large replies that this process is writing.
var unsent atomic.Int64

// writeLarge keeps clients that ask for much and read slowly from piling replies up.
func writeLarge(w http.ResponseWriter, body []byte) {
	defer unsent.Add(-int64(len(body)))
	if unsent.Add(int64(len(body))) > maxUnsent {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(hurriedReply))
	}
	_, _ = w.Write(body) // A caller that has left needs no answer.
}

// AdmitWaiting comes before a handler that may wait for messages, so that those leave connections for other requests.
func (a *Router) AdmitWaiting(c *gin.Context) {
	defer a.waiters.Add(-1)
	if a.waiters.Add(1) > int64(a.config.MaxWaiting) {
		a.Refuse(c, pulsar.Refuse(pulsar.Unavailable, "This replica has the limit of %d requests waiting for messages: retry later, or add replicas", a.config.MaxWaiting))
		return
	}
	c.Next()
}

// isTooDeep leaves all other faults of a JSON text to its decoder. The decoder has no option for the limit, and a walk over
// its tokens takes six times as long as this, which would add a third to the decoding of a publish.
func isTooDeep(body []byte) bool {
	if bytes.Count(body, []byte("{"))+bytes.Count(body, []byte("[")) <= MaxDepth {
		return false
	}
	for at, depth := 0, 0; at < len(body); at++ {
		switch body[at] {
		case '"':
			at = endOfString(body, at)
		case '}', ']':
			depth--
		case '{', '[':
			if depth++; depth > MaxDepth {
				return true
			}
		}
	}
	return false
}

// endOfString finds the quote that closes the one at an index.
func endOfString(body []byte, at int) int {
	for {
		next := bytes.IndexByte(body[at+1:], '"')
		if next < 0 {
			return len(body)
		}
		at += 1 + next
		backslashes := 0
		for body[at-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return at
		}
	}
}
