package handlers

import (
	_ "embed" // For the OpenAPI document.

	"github.com/pulsub/pulsub/internal/pulsar"
)

//go:embed openapi.json
var openAPIDocument []byte

func openAPI(r *request) error { return r.rendered(openAPIDocument, nil) }

// resources tells the Google resources behind a Pulsar name.
func (a *API) resources(r *request) error {
	name := r.gin.Query("topic")
	if name == "" {
		return pulsar.Refuse(pulsar.Invalid, "The parameter topic must be a topic's full name, such as persistent://public/default/orders")
	}
	topic, err := pulsar.ParseTopic(name)
	if err != nil {
		return err
	}
	partitions, err := a.Topics.Resources(r.ctx, topic)
	return r.json(map[string]any{"partitions": partitions}, err)
}
