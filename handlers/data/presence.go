package data

import (
	"net/http"

	"github.com/pulsub/pulsub/handlers/rest"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// presence makes its caller a connected publisher or consumer while the request lasts. A replica calls it for a
// worker or a writer of dead letters whose topic another owns. The status goes out as soon as the caller is admitted.
func (a *routes) presence(r *rest.Request, topic pulsar.Topic) error {
	name := r.Gin.Query("name")
	if name == "" || len(name) > pulsar.MaxNameLength {
		return pulsar.Refuse(pulsar.Invalid, "The parameter name must have 1 to %d bytes", pulsar.MaxNameLength)
	}
	return a.Sessions.Attend(r.Ctx, topic, r.Gin.Query("subscription"), r.Client(name), func() {
		r.Gin.Status(http.StatusOK)
		r.Gin.Writer.Flush()
	})
}
