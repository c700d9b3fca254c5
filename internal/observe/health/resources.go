package health

import (
	"context"
	"fmt"
	"maps"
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
	auditor := audit.Auditor{Catalog: c.config.Catalog, Backends: c.config.Backends, Logger: c.config.Logger}
	listed, err := auditor.Sweep(ctx)
	if err != nil && life.Err() == nil {
		c.config.Logger.Warn("looking for missing Google resources failed", "error", err)
	}
	c.auditDue = time.Now().Add(max(auditEvery, time.Duration(listed)*auditPerResource))
	c.findOrphans(ctx, auditor)
}

type topicRevision struct{ id, revision int64 }

func lacksTopic(topic *store.Topic) bool {
	return topic.Placement.Traits().OrphansDeliver && slices.ContainsFunc(topic.MissingResources(), func(r store.Resource) bool { return r.Subscription == "" })
}

// findOrphans asks Google once for each revision of a topic that has lost one of Google's.
func (c *Checker) findOrphans(ctx context.Context, auditor audit.Auditor) {
	known, next := *c.orphans.Load(), map[topicRevision]bool{}
	for _, topic := range c.config.Catalog.Topics() {
		key := topicRevision{topic.ID, topic.Revision}
		if has, asked := known[key]; asked {
			next[key] = has
		} else if lacksTopic(topic) {
			subscriptions := slices.DeleteFunc(topic.Resources(), func(r store.Resource) bool { return r.Subscription == "" || !topic.IsMissing(topic.TopicOf(r)) })
			if found, err := auditor.Inspect(ctx, topic, subscriptions); err == nil {
				next[key] = slices.Contains(slices.Collect(maps.Values(found)), audit.Orphaned)
			}
		}
	}
	c.orphans.Store(&next)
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
		if len(topic.MissingResources()) > 0 {
			damaged = append(damaged, topic.Name.String())
		}
		if has, asked := (*c.orphans.Load())[topicRevision{topic.ID, topic.Revision}]; has || (!asked && lacksTopic(topic)) {
			caution = ". The subscriptions of a deleted Google topic still deliver their backlog: drain them first"
		}
	}
	if len(damaged) == 0 {
		return nil
	}
	if slices.Sort(damaged); len(damaged) > topicsNamed {
		damaged = append(damaged[:topicsNamed], fmt.Sprintf("and %d more", len(damaged)-topicsNamed))
	}
	return pulsar.Refuse(pulsar.Unavailable, "Google resources of %s were removed behind pulsub's back, or deleted since the backup that was restored. "+
		"A topic's stats list them as missingResources. Delete the topic or subscription if it is not wanted; else a POST to the topic's "+
		"createMissedPartitions restores them%s", strings.Join(damaged, ", "), caution)
}
