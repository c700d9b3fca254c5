package handlers

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"
	"unicode/utf8"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/stats"
)

const (
	defaultConsumer = "RestConsumer"
	defaultBatch    = 100
	defaultDeadline = 30 * time.Second
	minDeadline     = 100 * time.Millisecond
)

type receiveReply struct {
	Receipt  string            `json:"receipt"`
	Messages []receivedMessage `json:"messages"`
}

type receivedMessage struct {
	MessageID string `json:"messageId"`
	// Payload is set if it is text, and PayloadBase64 otherwise.
	Payload       *string `json:"payload,omitempty"`
	PayloadBase64 []byte  `json:"payloadBase64,omitempty"`
	pulsar.KeyAndAttributes
	Properties      map[string]string `json:"properties"`
	PublishTime     string            `json:"publishTime"`
	EventTime       string            `json:"eventTime,omitempty"`
	ProducerName    string            `json:"producerName,omitempty"`
	SequenceID      *int64            `json:"sequenceId,omitempty"`
	RedeliveryCount int               `json:"redeliveryCount"`
}

// receive is pulsub's own: Pulsar has no REST consumer.
func (a *API) receive(r *request, topic pulsar.Topic, subscription string) error {
	if err := r.noReceiveBody(); err != nil {
		return err
	}
	wanted, err := r.receiveRequest()
	if err != nil {
		return err
	}
	batch, err := a.Owner.Receive(r.ctx, topic, subscription, wanted)
	if err != nil {
		return err
	}
	reply := receiveReply{Receipt: batch.Receipt, Messages: make([]receivedMessage, len(batch.Deliveries))}
	for i, delivery := range batch.Deliveries {
		reply.Messages[i] = renderDelivery(delivery)
	}
	return r.json(reply, nil)
}

// noReceiveBody reads the body, which also lets net/http notice a caller that hangs up while it waits.
func (r *request) noReceiveBody() error {
	if _, err := r.read(MaxAdminBody); err != nil {
		return err
	}
	var options map[string]any
	if _, err := r.decode(&options); err != nil || len(options) > 0 {
		return pulsar.Refuse(pulsar.Invalid, "receive takes no body: put its options in the query, as in receive?max=10&wait=5")
	}
	return nil
}

func (r *request) batchSize(unset float64) (int, error) {
	most, err := r.number("max", unset, 1, MaxBatch)
	if most != math.Trunc(most) {
		err = pulsar.Refuse(pulsar.Invalid, "The parameter max must be a whole number, not %g", most)
	}
	return int(most), err
}

func (r *request) receiveRequest() (pulsar.ReceiveRequest, error) {
	most, maxErr := r.batchSize(defaultBatch)
	wait, waitErr := r.seconds("wait", 0, 0)
	deadline, deadlineErr := r.seconds("deadline", defaultDeadline, minDeadline)
	name := cmp.Or(r.gin.Query("consumerName"), defaultConsumer)
	var nameErr error
	if len(name) > pulsar.MaxNameLength {
		nameErr = pulsar.Refuse(pulsar.Invalid, "The parameter consumerName is longer than the limit of %d bytes", pulsar.MaxNameLength)
	}
	return pulsar.ReceiveRequest{Client: r.client(name), Max: most, Wait: wait, Deadline: deadline}, errors.Join(maxErr, waitErr, deadlineErr, nameErr)
}

func (r *request) seconds(name string, unset, least time.Duration) (time.Duration, error) {
	seconds, err := r.number(name, unset.Seconds(), least.Seconds(), pulsar.MaxDeadline.Seconds())
	return time.Duration(seconds * float64(time.Second)), err
}

func renderDelivery(d pulsar.Delivery) receivedMessage {
	rendered := receivedMessage{
		MessageID: d.ID().String(), Properties: d.Properties, PublishTime: stats.Time(d.PublishTime),
		ProducerName: d.Producer, SequenceID: d.SequenceID, RedeliveryCount: d.Redeliveries, KeyAndAttributes: d.KeyAndAttributes(),
	}
	if utf8.Valid(d.Payload) {
		rendered.Payload = new(string(d.Payload))
	} else {
		rendered.PayloadBase64 = d.Payload
	}
	if d.Properties == nil {
		rendered.Properties = map[string]string{}
	}
	rendered.EventTime = pulsar.FormatEventTime(d.EventTime)
	return rendered
}

// claimBody refuses unknown keys: with a misspelt messageIds, a commit would take the whole batch.
func (r *request) claimBody() (receipt string, ids []string, err error) {
	var given struct {
		Receipt    *string  `json:"receipt"`
		MessageIDs []string `json:"messageIds"`
	}
	if err := r.decodeStrictly(&given); err != nil {
		return "", nil, err
	}
	if given.Receipt == nil || *given.Receipt == "" {
		return "", nil, pulsar.Refuse(pulsar.Invalid, `The request body must have the receipt that receive gave, as in {"receipt":"…"}`)
	}
	return *given.Receipt, given.MessageIDs, nil
}

func (r *request) claim() (pulsar.Selection, error) {
	receipt, ids, err := r.claimBody()
	if err != nil {
		return pulsar.Selection{}, err
	}
	claim := pulsar.Selection{Receipt: receipt}
	if ids != nil {
		claim.IDs = make([]pulsar.MessageID, len(ids))
	}
	for i, text := range ids {
		if claim.IDs[i], err = pulsar.ParseMessageID(text); err != nil {
			return claim, pulsar.Refuse(pulsar.Invalid, "messageIds: %q is not of the form ledger:entry:partition", shorten([]byte(text)))
		}
	}
	return claim, nil
}

// settle serves commit and rollback.
func settle(act func(context.Context, pulsar.Topic, string, pulsar.Selection) error) func(*request, pulsar.Topic, string) error {
	return func(r *request, topic pulsar.Topic, subscription string) error {
		claim, err := r.claim()
		if err != nil {
			return err
		}
		return r.done(act(r.ctx, topic, subscription, claim))
	}
}

func (a *API) extend(r *request, topic pulsar.Topic, subscription string) error {
	claim, claimErr := r.claim()
	period, periodErr := r.seconds("deadline", 0, minDeadline)
	if err := errors.Join(claimErr, periodErr); err != nil {
		return err
	}
	return r.done(a.Owner.Extend(r.ctx, topic, subscription, claim, period))
}
