package handlers

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	defaultConsumer = "RestConsumer"
	defaultBatch    = 100
	defaultDeadline = 30 * time.Second
	minDeadline     = 100 * time.Millisecond
)

// receive is pulsub's own: Pulsar has no REST consumer.
func (a *API) receive(r *request, topic pulsar.Topic, subscription string) error {
	if err := r.noReceiveBody(); err != nil {
		return err
	}
	wanted, err := r.receiveRequest()
	if err != nil {
		return err
	}
	received, err := a.Sessions.Receive(r.ctx, topic, subscription, wanted)
	if err != nil {
		return err
	}
	reply := pulsar.ReceivedJSON{Receipt: received.Receipt, Messages: make([]pulsar.MessageJSON, len(received.Deliveries))}
	for i, delivery := range received.Deliveries {
		reply.Messages[i] = delivery.JSON(pulsar.TextIfValid)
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

// selectionBody refuses unknown keys: with a misspelt messageIds, a commit would take the whole received.
func (r *request) selectionBody() (receipt string, ids []string, err error) {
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

func (r *request) selection() (pulsar.Selection, error) {
	receipt, ids, err := r.selectionBody()
	if err != nil {
		return pulsar.Selection{}, err
	}
	selection := pulsar.Selection{Receipt: receipt}
	if ids != nil {
		selection.IDs = make([]pulsar.MessageID, len(ids))
	}
	for i, text := range ids {
		if selection.IDs[i], err = pulsar.ParseMessageID(text); err != nil {
			return selection, pulsar.Refuse(pulsar.Invalid, "messageIds: %q is not of the form ledger:entry:partition", shorten([]byte(text)))
		}
	}
	return selection, nil
}

// settle serves commit and rollback.
func settle(act func(context.Context, pulsar.Topic, string, pulsar.Selection) error) func(*request, pulsar.Topic, string) error {
	return func(r *request, topic pulsar.Topic, subscription string) error {
		selection, err := r.selection()
		if err != nil {
			return err
		}
		return r.done(act(r.ctx, topic, subscription, selection))
	}
}

func (a *API) extend(r *request, topic pulsar.Topic, subscription string) error {
	selection, selectionErr := r.selection()
	period, periodErr := r.seconds("deadline", 0, minDeadline)
	if err := errors.Join(selectionErr, periodErr); err != nil {
		return err
	}
	return r.done(a.Sessions.Extend(r.ctx, topic, subscription, selection, period))
}
