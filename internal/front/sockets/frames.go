package sockets

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/stats"
	"github.com/pulsub/pulsub/translate"
)

// The types of a command. As in Pulsar, any other acknowledges.
const (
	typePermit      = "permit"
	typeNack        = "negativeAcknowledge"
	typeUnsubscribe = "unsubscribe"
	typeIsEnd       = "isEndOfTopic"
)

// command is what a consumer or a reader sends.
type command struct {
	Type           string      `json:"type,omitempty"`
	MessageID      string      `json:"messageId,omitempty"`
	PermitMessages json.Number `json:"permitMessages,omitempty"`
}

func parseCommand(frame []byte) (c command, err error) {
	if err := json.Unmarshal(frame, &c); err != nil {
		return c, badFrame(err)
	}
	return c, nil
}

// badFrame says what is wrong in the frame's own terms, not in Go's.
func badFrame(err error) error {
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mistyped.Field != "" {
		return pulsar.Refuse(pulsar.Invalid, "The frame has a JSON %s for %s, which has another type", mistyped.Value, mistyped.Field)
	} else if ok {
		return pulsar.Refuse(pulsar.Invalid, "The frame must be a JSON object")
	}
	return pulsar.Refuse(pulsar.Invalid, "The frame is not valid: %v", err)
}

// endFrame answers isEndOfTopic: whether the topic is terminated, and all of it has been delivered.
type endFrame struct {
	EndOfTopic bool `json:"endOfTopic"`
}

// deliveryFrame is a message for a consumer or a reader.
type deliveryFrame struct {
	MessageID       string            `json:"messageId"`
	Payload         []byte            `json:"payload"`
	Properties      map[string]string `json:"properties"`
	PublishTime     string            `json:"publishTime"`
	RedeliveryCount int               `json:"redeliveryCount"`
	EventTime       string            `json:"eventTime,omitempty"`
	pulsar.KeyAndAttributes
}

func frameOf(d pulsar.Delivery) deliveryFrame {
	frame := deliveryFrame{
		MessageID: translate.EncodeID(d.ID()), Payload: []byte{}, Properties: map[string]string{},
		PublishTime: stats.Time(d.PublishTime), RedeliveryCount: d.Redeliveries, KeyAndAttributes: d.KeyAndAttributes(),
	}
	if d.Payload != nil {
		frame.Payload = d.Payload
	}
	if d.Properties != nil {
		frame.Properties = d.Properties
	}
	frame.EventTime = pulsar.FormatEventTime(d.EventTime)
	return frame
}

// delivery undoes frameOf.
func (f *deliveryFrame) delivery() (pulsar.Delivery, error) {
	id, idErr := translate.DecodeID(f.MessageID)
	published, publishedErr := time.Parse(time.RFC3339, f.PublishTime)
	entry := &pulsar.Entry{Message: pulsar.Message{Payload: f.Payload, Properties: f.Properties}, Position: id.Position, PublishTime: published}
	var eventErr error
	entry.EventTime, eventErr = pulsar.ParseEventTime(f.EventTime)
	keyErr := f.Fill(&entry.Message)
	return pulsar.Delivery{Entry: entry, Partition: id.Partition, Redeliveries: f.RedeliveryCount}, errors.Join(idErr, publishedErr, eventErr, keyErr)
}
