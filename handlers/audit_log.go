package handlers

import (
	"log/slog"
	"regexp"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/handlers/rest"
	"github.com/pulsub/pulsub/internal/control/auth"
)

// secretParameter matches a credential that a client has put in a query, where no audited route wants one.
var secretParameter = regexp.MustCompile(`(?i)((?:token|secret|password|authorization)[^&=]*=)[^&]*`)

// audit logs a change that was asked for here, and how it ended. Bodies are left out, since some hold secrets.
func (a *API) audit(c *gin.Context) {
	if rest.AuditedElsewhere(c) {
		return
	}
	r := &rest.Request{Gin: c}
	details := []slog.Attr{
		slog.String("method", c.Request.Method), slog.String("path", c.Request.URL.EscapedPath()),
		slog.Int("status", c.Writer.Status()), slog.String("client", r.Address()),
	}
	if query := c.Request.URL.RawQuery; query != "" {
		details = append(details, slog.String("query", secretParameter.ReplaceAllString(query, "${1}hidden")))
	}
	auth.Audit(c.Request.Context(), a.config.Logger, details...)
}
