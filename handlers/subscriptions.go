package handlers

import (
	"encoding/json"
	"strings"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/topics"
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

// startingPoint reads a position, or the word earliest or latest. No body means latest.
func (r *request) startingPoint() (topics.Subscription, error) {
	body, err := r.read(MaxAdminBody)
	if err != nil {
		return topics.Subscription{}, err
	}
	// A shell eats the quotes of curl -d "earliest".
	switch word := strings.ToLower(strings.Trim(string(body), `"`)); {
	case word == "earliest":
		return topics.Subscription{From: pulsar.Earliest}, nil
	case word == "latest" || word == "" || word == "null":
		return topics.Subscription{From: pulsar.Latest}, nil
	case body[0] != '{':
		return topics.Subscription{}, pulsar.Refuse(pulsar.Invalid,
			`A subscription starts at "earliest", "latest" or {"ledgerId":…,"entryId":…}, not at %s`, shorten(body))
	}
	var position struct {
		LedgerID   *integer  `json:"ledgerId"`
		EntryID    *integer  `json:"entryId"`
		Excluded   bool      `json:"excluded"`
		Properties stringMap `json:"properties"`
	}
	if err := json.Unmarshal(body, &position); err != nil {
		return topics.Subscription{}, badJSON(err)
	}
	wanted := topics.Subscription{From: pulsar.Latest}
	if (position.LedgerID == nil) != (position.EntryID == nil) {
		return wanted, pulsar.Refuse(pulsar.Invalid, "A position needs both ledgerId and entryId")
	}
	if position.LedgerID != nil {
		wanted.From = pulsar.Position{Ledger: int64(*position.LedgerID), Entry: int64(*position.EntryID)}
	}
	if position.Excluded && wanted.From.Entry < pulsar.Latest.Entry {
		wanted.From.Entry++
	}
	wanted.Properties, err = position.Properties.properties()
	return wanted, err
}

func (a *API) deleteSubscription(r *request, topic pulsar.Topic, name string) error {
	force, err := r.flag("force", false)
	if err != nil {
		return err
	}
	return r.changed(a.Topics.Unsubscribe(r.ctx, topic, name, force))
}
