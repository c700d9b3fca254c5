package handlers

import (
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/internal/observe/metrics"
)

// callerLeft is nginx's status for a request whose caller hung up, which is no fault of the server's.
const callerLeft = 499

// countRequest labels by the route's pattern, so that callers cannot add series.
func (a *API) countRequest(c *gin.Context) {
	began, ctx := time.Now(), c.Request.Context()
	c.Next()
	outcome := metrics.Outcome{Method: c.Request.Method, Route: c.FullPath(), Status: c.Writer.Status()}
	if outcome.Route == "" {
		outcome.Method, outcome.Route = "other", "other"
	}
	outcome.FromPeer = isFromPeer(c.Request) && outcome.Status != http.StatusUnauthorized
	if outcome.Status == http.StatusServiceUnavailable && ctx.Err() != nil {
		outcome.Status = callerLeft
	}
	a.config.Requests.Count(outcome, time.Since(began))
}
