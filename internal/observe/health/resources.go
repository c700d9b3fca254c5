package health

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pulsub/pulsub/internal/control/audit"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

const (
	// An audit follows the last by auditEvery, or in large projects by auditPerResource for each resource
	// listed: 200 s for a full project, whose lists take 20 admin calls.
	auditEvery       = 2 * time.Second
	auditPerResource = 10 * time.Millisecond
	auditTimeout     = 5 * time.Minute
	// auditPatience is how long a probe waits for an audit before it answers from the last.
	auditPatience = 2 * time.Second
	topicsNamed   = 5
)

// auditIfDue has one caller at a time. An audit that fails proves nothing, so it fails no probe.
func (c *Checker) auditIfDue(life context.Context) {
	if time.Now().Before(c.auditDue) {
		return
	}
	ctx, cancel := context.WithTimeout(life, auditTimeout)
	defer cancel()
	listed, err := audit.Auditor{Catalog: c.config.Catalog, Backends: c.config.Backends, Logger: c.config.Logger}.Sweep(ctx)
	if err != nil && life.Err() == nil {
		c.config.Logger.Warn("looking for missing Google resources failed", "error", err)
	}
	c.auditDue = time.Now().Add(max(auditEvery, time.Duration(listed)*auditPerResource))
}

func (c *Checker) checkResources(ctx context.Context) error {
	waiting, cancel := context.WithTimeout(ctx, auditPatience)
	defer cancel()
	_ = c.audits.Add(nil).Wait(waiting) // What it finds is in the catalog.
	if err := c.config.Catalog.Sync(ctx); err != nil {
		return err
	}
	var damaged []string
	var caution string
	for _, topic := range c.config.Catalog.Topics() {
		missing := topic.MissingResources()
		if len(missing) > 0 {
			damaged = append(damaged, topic.Name.String())
		}
		if topic.Placement.Traits().OrphansDeliver && slices.ContainsFunc(missing, func(r store.Resource) bool { return r.Subscription == "" }) {
			caution = ". The subscriptions of a deleted Google topic still deliver their backlog: drain them first"
		}
	}
	if len(damaged) == 0 {
		return nil
	}
	if slices.Sort(damaged); len(damaged) > topicsNamed {
		damaged = append(damaged[:topicsNamed], fmt.Sprintf("and %d more", len(damaged)-topicsNamed))
	}
	return pulsar.Refuse(pulsar.Unavailable, "Google resources of %s were removed behind pulsub's back. A topic's stats list them as "+
		"missingResources, and a POST to its createMissedPartitions restores them%s", strings.Join(damaged, ", "), caution)
}
