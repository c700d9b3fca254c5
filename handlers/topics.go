package handlers

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"

	"github.com/pulsub/pulsub/internal/admin/topics"
	"github.com/pulsub/pulsub/internal/broker/owner"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// partitionedMetadata is the body of a create or a grow. Pulsar tells its two forms apart by the content
// type; pulsub by the body itself.
type partitionedMetadata struct {
	Partitions integer   `json:"partitions"`
	Properties stringMap `json:"properties"`
}

func (r *request) partitionedMetadata() (metadata partitionedMetadata, err error) {
	body, err := r.read(MaxAdminBody)
	switch {
	case err != nil:
		return metadata, err
	case len(body) == 0:
		return metadata, pulsar.Refuse(pulsar.Invalid, "The request body must be the number of partitions, such as 4")
	case body[0] == '{':
		err = unmarshal(body, &metadata)
	case unmarshal(body, &metadata.Partitions) != nil:
		err = pulsar.Refuse(pulsar.Invalid, "The number of partitions must be a whole number, such as 4, not %s", shorten(body))
	}
	if err == nil && (metadata.Partitions > math.MaxInt32 || metadata.Partitions < math.MinInt32) {
		err = pulsar.Refuse(pulsar.Invalid, "The number of partitions is out of range: %s", shorten(body))
	}
	return metadata, err
}

func (a *API) createPartitioned(r *request, topic pulsar.Topic) error {
	metadata, err := r.partitionedMetadata()
	if err != nil {
		return err
	}
	properties, err := metadata.Properties.strings()
	if err != nil {
		return err
	}
	return r.changed(a.Topics.CreatePartitioned(r.ctx, topic, int(metadata.Partitions), properties))
}

// growTopic needs no force: a grow that failed can always be repeated, and a lower count never passes.
func (a *API) growTopic(r *request, topic pulsar.Topic) error {
	metadata, err := r.partitionedMetadata()
	if err != nil {
		return err
	}
	if len(metadata.Properties) > 0 {
		return pulsar.Refuse(pulsar.Invalid, "An update takes only the number of partitions, not properties")
	}
	return r.changed(a.Topics.Grow(r.ctx, topic, int(metadata.Partitions)))
}

func (a *API) createMissedPartitions(r *request, topic pulsar.Topic) error {
	force, err := r.flag("force", false)
	if err != nil {
		return err
	}
	outcome, err := a.Topics.CreateMissedPartitions(r.ctx, topic, force)
	if errors.Is(err, topics.ErrNotDrained) {
		// pulsar-admin has no flag for it.
		err = fmt.Errorf(`%w. To give them up instead: curl -X POST "$PULSUB_URL"'%s?force=true'`, err, strings.ReplaceAll(r.gin.Request.URL.EscapedPath(), "'", "%27"))
	}
	return r.changed(outcome, err)
}

func (a *API) createTopic(r *request, topic pulsar.Topic) error {
	properties, err := r.properties()
	if err != nil && topic.Local == "partitions" {
		return fmt.Errorf("%w. If a count was meant, the path lacks a segment: a name of three parts goes under /admin/v2", err)
	} else if err != nil {
		return err
	}
	return r.changed(a.Topics.Create(r.ctx, topic, properties))
}

func deleteTopic(remove func(context.Context, pulsar.Topic, bool) (topics.Outcome, error)) func(*request, pulsar.Topic) error {
	return func(r *request, topic pulsar.Topic) error {
		force, err := r.flag("force", false)
		if err != nil {
			return err
		}
		return r.changed(remove(r.ctx, topic, force))
	}
}

func (a *API) getMetadata(r *request, topic pulsar.Topic) error {
	mayCreate, err := r.flag("checkAllowAutoCreation", false)
	if err != nil {
		return err
	}
	return r.json(a.Topics.Metadata(r.ctx, topic, mayCreate))
}

func (a *API) getProperties(r *request, topic pulsar.Topic) error {
	properties, err := a.Topics.Properties(r.ctx, topic)
	if properties == nil {
		return r.empty(http.StatusOK, err)
	}
	return r.json(properties, err)
}

// stats needs none of Pulsar's options that buy precision: backlogs, their sizes and their ages are always exact,
// but for those of direct subscriptions, which no option improves.
func (a *API) stats(route owner.Report) func(*request, pulsar.Topic) error {
	return func(r *request, topic pulsar.Topic) error {
		report := route
		var errs [3]error
		report.PerPartition, errs[0] = r.flag("perPartition", true)
		report.ExcludePublishers, errs[1] = r.flag("excludePublishers", false)
		report.ExcludeConsumers, errs[2] = r.flag("excludeConsumers", false)
		if err := errors.Join(errs[:]...); err != nil {
			return err
		}
		rendered, err := a.Owner.Stats(r.ctx, topic, report)
		if rendered.BacklogAge != "" {
			r.gin.Header("X-Pulsub-Backlog-Age", rendered.BacklogAge)
		}
		return r.rendered(rendered.JSON, err)
	}
}
