package handlers

import (
	"log/slog"
	"regexp"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/internal/control/auth"
)

// passedOn is set in gin's context once a request has gone to the replica that audits it.
const passedOn = "passedOn"

// secretParameter matches a credential that a client has put in a query, where no audited route wants one.
var secretParameter = regexp.MustCompile(`(?i)((?:token|secret|password|authorization)[^&=]*=)[^&]*`)

// audit logs a change that was asked for here, and how it ended. Bodies are left out, since some hold secrets.
func (a *API) audit(c *gin.Context) {
	if c.GetBool(passedOn) || c.Writer.Header().Get(movedHeader) != "" {
		return
	}
	r := &request{gin: c}
	details := []slog.Attr{
		slog.String("method", c.Request.Method), slog.String("path", c.Request.URL.EscapedPath()),
		slog.Int("status", c.Writer.Status()), slog.String("client", r.address()),
	}
	if query := c.Request.URL.RawQuery; query != "" {
		details = append(details, slog.String("query", secretParameter.ReplaceAllString(query, "${1}hidden")))
	}
	auth.Audit(c.Request.Context(), a.Logger, details...)
}
