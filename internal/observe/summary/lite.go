package summary

import (
	"fmt"
	"time"

	"github.com/pulsub/pulsub/internal/admin/topics"
	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/broker/owner"
	"github.com/pulsub/pulsub/internal/control/clusters"
)

// LiteTurnDown is the start of the day on which Google ends Pub/Sub Lite.
var LiteTurnDown, _ = time.Parse("2 January 2006", clusters.LiteTurnDown)

// LiteUse is the share of one capacity that a topic's busiest or fullest partition uses.
type LiteUse struct {
	Capacity string
	Share    float64
}

// LiteUses are those that are known, and none for a topic that has no capacity.
func (t *Topic) LiteUses() []LiteUse {
	if t.Meta.Backing.Capacity == (backend.Capacity{}) {
		return nil
	}
	c := topics.NewCapacity(t.Meta, owner.Peak{BytesInPerSecond: t.PeakIn, BytesOutPerSecond: &t.PeakOut})
	uses := []LiteUse{{"publish", *c.PublishQuotaUtilization}}
	if !t.Direct {
		uses = append(uses, LiteUse{"subscribe", *c.SubscribeQuotaUtilization})
	}
	if !t.Unsampled {
		uses = append(uses, LiteUse{"storage", float64(t.PeakBacklog) / float64(c.StorageQuotaByteLimit)})
	}
	return uses
}

var capacityAdvice = map[string]string{
	"publish":   "A partition uses %.0f%% of its publish capacity, above which Lite throttles. Raise publishMiBPerSec.",
	"subscribe": "A partition uses %.0f%% of its subscribe capacity, above which Lite throttles. Raise subscribeMiBPerSec.",
	"storage":   "A backlog fills %.0f%% of its partition, and a full one drops its oldest messages. Consume it, or raise storageGiB.",
}

func capacityWarnings(t *Topic) (warnings []Warning) {
	for _, use := range t.LiteUses() {
		if use.Share >= nearLimit {
			warnings = append(warnings, Warning{
				Kind: "liteCapacity", Severity: criticalIf(use.Capacity == "storage"), Topic: t.Name, Message: fmt.Sprintf(capacityAdvice[use.Capacity], 100*use.Share),
			})
		}
	}
	return warnings
}
