package store

import (
	"encoding/json"
	"time"

	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// Origin says what a resource was made for, so that a database which was restored from before then can take it back.
// It is kept at Google, in the resource's labels, and is a stored format. It names resources by the hashes of their ids.
type Origin struct {
	// Change is the first of the resources that were made together, and Size how many those are, but for non-durable ones.
	Change string    `json:"change"`
	Size   int       `json:"size"`
	Made   time.Time `json:"made"`
	// Partition is as in Resource.
	Partition int `json:"partition,omitempty"`

	// A topic has these. Sibling is a partition that the Pulsar topic had before the change. Without one, the change
	// created that topic, and says with which name and where.
	Sibling   string    `json:"sibling,omitempty"`
	Count     int       `json:"count,omitempty"`
	Topic     string    `json:"topic,omitempty"`
	Placement Placement `json:"placement,omitzero"`

	// A subscription has these. From is the position at which it began.
	Subscription string   `json:"subscription,omitempty"`
	From         [2]int64 `json:"from,omitzero"`
	Direct       bool     `json:"direct,omitempty"`
	NonDurable   bool     `json:"nonDurable,omitempty"`
}

// On gives a backend that labels what it creates with the origin, if it has labels.
func (o Origin) On(reached backend.Backend) backend.Backend {
	if labeller, hasLabels := reached.(backend.Labeller); hasLabels {
		return labeller.WithOrigin([]byte(asJSON(o)))
	}
	return reached
}

// Began is From as a position.
func (o Origin) Began() pulsar.Position { return pulsar.Position{Ledger: o.From[0], Entry: o.From[1]} }

// OriginOf is nil for a resource that has none.
func OriginOf(listed backend.Listed) *Origin {
	var origin Origin
	if json.Unmarshal(listed.Origin, &origin) != nil || origin.Change == "" {
		return nil
	}
	return &origin
}
