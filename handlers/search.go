package handlers

import (
	"cmp"
	"encoding/base64"
	"strings"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/stats"
	"github.com/pulsub/pulsub/internal/session/search"
)

const (
	defaultPayloadBytes = 16 << 10
	maxPayloadBytes     = 10 << 20
	// These are in seconds.
	defaultSearchTime = 10
	maxSearchTime     = 60
)

type messagePage struct {
	Messages     []foundMessage `json:"messages"`
	Before       string         `json:"before"`
	After        string         `json:"after"`
	HasBefore    bool           `json:"hasBefore"`
	HasAfter     bool           `json:"hasAfter"`
	Scanned      int64          `json:"scanned"`
	ScannedBytes int64          `json:"scannedBytes"`
	Remaining    int64          `json:"remaining"`
}

type foundMessage struct {
	MessageID     string `json:"messageId"`
	Partition     int    `json:"partition"`
	PublishTime   string `json:"publishTime"`
	PayloadBase64 string `json:"payloadBase64"`
	PayloadSize   int    `json:"payloadSize"`
	Truncated     bool   `json:"truncated"`
	pulsar.KeyAndAttributes
	Properties   map[string]string `json:"properties"`
	EventTime    string            `json:"eventTime,omitempty"`
	DeliverAt    string            `json:"deliverAt,omitempty"`
	ProducerName string            `json:"producerName,omitempty"`
	SequenceID   *int64            `json:"sequenceId,omitempty"`
}

func (a *API) searchMessages(r *request) error {
	q, err := r.searchQuery()
	if err != nil {
		return err
	}
	page, err := a.Searcher.Search(r.ctx, q)
	reply := messagePage{
		Messages: make([]foundMessage, len(page.Messages)), Before: page.Before, After: page.After, HasBefore: page.HasBefore, HasAfter: page.HasAfter,
		Scanned: page.Scanned, ScannedBytes: page.ScannedBytes, Remaining: page.Remaining,
	}
	for i := range page.Messages {
		reply.Messages[i] = renderFound(&page.Messages[i])
	}
	return r.json(reply, err)
}

func (r *request) searchQuery() (search.Query, error) {
	if err := r.onlyParameters("topic", "from", "before", "after", "max", "wait", "key", "property", "text", "timeout", "payloadBytes"); err != nil {
		return search.Query{}, err
	}
	topic, topicErr := r.topicParameter()
	from, fromErr := r.origin()
	most, maxErr := r.bounded("max", defaultPage, 1, maxPage)
	payloadBytes, payloadErr := r.bounded("payloadBytes", defaultPayloadBytes, 0, maxPayloadBytes)
	timeout, timeoutErr := r.number("timeout", defaultSearchTime, 0.1, maxSearchTime)
	wait, waitErr := r.number("wait", 0, 0, maxSearchTime)
	text, textErr := r.searchText("text")
	q := search.Query{
		Topic: topic, From: from, Max: most, PayloadBytes: payloadBytes, Filter: search.Filter{Text: text, Properties: map[string]*string{}},
		Timeout: time.Duration(timeout * float64(time.Second)), Wait: time.Duration(wait * float64(time.Second)),
	}
	if key, given := r.gin.GetQuery("key"); given {
		q.Key = &key
	}
	for _, property := range r.gin.QueryArray("property") {
		name, value, hasValue := strings.Cut(property, "=")
		if _, twice := q.Properties[name]; twice {
			return q, pulsar.Refuse(pulsar.Invalid, "The parameter property names %q twice, and a message has one value for it", name)
		}
		if q.Properties[name] = nil; hasValue {
			q.Properties[name] = &value
		}
	}
	if wait > 0 && from.IsBackward() {
		waitErr = pulsar.Refuse(pulsar.Invalid, "The parameter wait is for going forward: give after, or from=now")
	}
	return q, cmp.Or(topicErr, fromErr, maxErr, payloadErr, timeoutErr, waitErr, textErr)
}

func (r *request) origin() (search.Origin, error) {
	switch from, before, after := r.gin.Query("from"), r.gin.Query("before"), r.gin.Query("after"); {
	case before == "" && after == "":
		return search.ParseOrigin(from)
	case from != "" || (before != "" && after != ""):
		return search.Origin{}, pulsar.Refuse(pulsar.Invalid, "Give only one of the parameters from, before and after")
	default:
		return search.Resume(before+after, before != "")
	}
}

func renderFound(m *search.Found) foundMessage {
	rendered := foundMessage{
		MessageID: pulsar.MessageID{Position: m.Position, Partition: m.Partition}.String(), Partition: m.Partition, PublishTime: stats.Time(m.PublishTime),
		PayloadBase64: base64.StdEncoding.EncodeToString(m.Payload), PayloadSize: m.PayloadSize, Truncated: len(m.Payload) < m.PayloadSize,
		Properties: m.Properties, KeyAndAttributes: m.KeyAndAttributes(), ProducerName: m.Producer, SequenceID: m.SequenceID,
	}
	if m.Properties == nil {
		rendered.Properties = map[string]string{}
	}
	rendered.EventTime = pulsar.FormatEventTime(m.EventTime)
	if !m.DeliverAt.IsZero() {
		rendered.DeliverAt = stats.Time(m.DeliverAt)
	}
	return rendered
}
