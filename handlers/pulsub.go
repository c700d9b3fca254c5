package handlers

import (
	_ "embed" // For the OpenAPI document.
	"net/http"

	"github.com/pulsub/pulsub/internal/pulsar"
)

//go:embed openapi.json
var openAPIDocument []byte

func openAPI(r *request) error { return r.rendered(openAPIDocument, nil) }

func (r *request) topicParameter() (pulsar.Topic, error) {
	name := r.gin.Query("topic")
	if name == "" {
		return pulsar.Topic{}, pulsar.Refuse(pulsar.Invalid, "The parameter topic must be a topic's full name, such as persistent://public/default/orders")
	}
	return pulsar.ParseTopic(name)
}

// presence makes its caller a connected publisher or consumer while the request lasts. A replica calls it for a
// worker or a writer of dead letters whose topic another owns. The status goes out as soon as the caller is admitted.
func (a *API) presence(r *request) error {
	topic, err := r.topicParameter()
	if err != nil {
		return err
	}
	name := r.gin.Query("name")
	if name == "" || len(name) > pulsar.MaxNameLength {
		return pulsar.Refuse(pulsar.Invalid, "The parameter name must have 1 to %d bytes", pulsar.MaxNameLength)
	}
	return a.Sessions.Attend(r.ctx, topic, r.gin.Query("subscription"), r.client(name), func() {
		r.gin.Status(http.StatusOK)
		r.gin.Writer.Flush()
	})
}

// autoCreateTopic does for a producer that stays unconnected what connecting would: it creates a missing topic by its namespace's policy.
func (a *API) autoCreateTopic(r *request) error {
	topic, err := r.topicParameter()
	if err != nil {
		return err
	}
	return r.done(a.Topics.AutoCreate(r.ctx, topic))
}

// resources tells the Google resources behind a Pulsar name.
func (a *API) resources(r *request) error {
	topic, err := r.topicParameter()
	if err != nil {
		return err
	}
	return r.json(a.Topics.Resources(r.ctx, topic))
}
