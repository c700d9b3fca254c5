package data

import (
	"net/http"

	"github.com/pulsub/pulsub/handlers/rest"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// presence makes its caller a connected publisher or consumer while the request lasts. A replica calls it for a
// worker or a writer of dead letters whose topic another owns. The status goes out as soon as the caller is admitted.
func (a *routes) presence(r *rest.Request) error {
	topic, err := r.TopicParameter()
	if err != nil {
		return err
	}
	name := r.Gin.Query("name")
	if name == "" || len(name) > pulsar.MaxNameLength {
		return pulsar.Refuse(pulsar.Invalid, "The parameter name must have 1 to %d bytes", pulsar.MaxNameLength)
	}
	return a.Sessions.Attend(r.Ctx, topic, r.Gin.Query("subscription"), r.Client(name), func() {
		r.Gin.Status(http.StatusOK)
		r.Gin.Writer.Flush()
	})
}

// autoCreateTopic does for a producer that stays unconnected what connecting would: it creates a missing topic by its namespace's policy.
func (a *routes) autoCreateTopic(r *rest.Request) error {
	topic, err := r.TopicParameter()
	if err != nil {
		return err
	}
	return r.Done(a.Sessions.AutoCreateTopic(r.Ctx, topic))
}
