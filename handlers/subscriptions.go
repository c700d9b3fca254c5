package handlers

import (
	"strings"

	"github.com/pulsub/pulsub/internal/pulsar"
)

var errNoReplication = pulsar.Refuse(pulsar.Unsupported, "pulsub does not replicate between clusters")

func (a *API) listSubscriptions(r *request, topic pulsar.Topic) error {
	return r.names(a.Topics.Subscriptions(r.ctx, topic))
}

func (a *API) createSubscription(r *request, topic pulsar.Topic, name string) error {
	replicated, err := r.flag("replicated", false)
	if err != nil {
		return err
	}
	if replicated {
		return errNoReplication
	}
	wanted, err := r.startingPoint()
	if err != nil {
		return err
	}
	durable, err := r.flag("durable", true)
	if err != nil {
		return err
	}
	wanted.Name, wanted.NonDurable = name, !durable
	return r.changed(a.Topics.Subscribe(r.ctx, topic, wanted))
}

// startingPoint reads a position. None means latest.
func (r *request) startingPoint() (pulsar.NewSubscription, error) {
	wanted := pulsar.NewSubscription{From: pulsar.Latest}
	for name := range r.gin.Request.URL.Query() {
		if strings.HasSuffix(strings.ToLower(name), "position") || strings.EqualFold(name, "messageId") {
			return wanted, errNoPosition
		}
	}
	given, err := r.position()
	if err == nil && given.LedgerID != nil {
		wanted.From, err = given.at(given.Excluded)
	}
	if err == nil {
		wanted.Properties, err = given.Properties.strings()
	}
	return wanted, err
}

func (a *API) deleteSubscription(r *request, topic pulsar.Topic, name string) error {
	force, err := r.flag("force", false)
	if err != nil {
		return err
	}
	return r.changed(a.Topics.Unsubscribe(r.ctx, topic, name, force))
}
