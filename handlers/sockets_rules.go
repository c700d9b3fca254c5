package handlers

import (
	"github.com/pulsub/pulsub/internal/control/auth"
	ws "github.com/pulsub/pulsub/internal/front/sockets"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// onSocket refuses with a 403, as Pulsar's sockets do.
func onSocket(operation string, access auth.Access) rule {
	socket := needsTopic(access, func(_ *API, _ *request, name pulsar.Topic) error {
		return pulsar.TopicOperationDenied(pulsar.Forbidden, operation, name)
	})
	return rule{check: socket.check}
}

// consumesBySocket covers all that a consumer touches: its topics, or its pattern's namespace, and its dead letters' topic.
var consumesBySocket = rule{check: func(a *API, r *request) error {
	q := r.socketQuery()
	var selection ws.Selection
	var namesake pulsar.Topic
	if _, inPath := r.gin.Params.Get("topic"); inPath {
		var err error
		if namesake, err = r.topic(); err != nil {
			return err
		}
		selection.Topics = []pulsar.Topic{namesake}
	} else {
		selection, namesake = q.selection()
	}
	spec := q.consumerSpec(namesake)
	if err := q.fault(); err != nil {
		return err
	}
	return a.mayConsume(r.caller(), selection, &spec)
}}

func (a *API) mayConsume(caller auth.Caller, selection ws.Selection, spec *ws.ConsumerSpec) error {
	access := auth.Consume(spec.Subscription)
	if selection.Pattern != nil && !a.Auth.OnNamespace(caller, selection.Namespace, access) {
		return pulsar.NamespaceOperationDenied("GET_TOPICS", selection.Namespace)
	}
	for _, topic := range selection.Topics {
		if err := a.mayUse(caller, topic, "CONSUME", access); err != nil {
			return err
		}
	}
	if spec.MaxRedeliveries > 0 {
		return a.mayUse(caller, spec.DeadLetters, "PRODUCE", auth.Produce)
	}
	return nil
}

func (a *API) mayUse(caller auth.Caller, topic pulsar.Topic, operation string, access auth.Access) error {
	if !a.Auth.OnTopic(caller, topic, access) {
		return pulsar.TopicOperationDenied(pulsar.Forbidden, operation, topic)
	}
	return nil
}
