package handlers

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// MaxBatch bounds the messages of one publish, and of one receive.
const MaxBatch = 10_000

var errNoMessages = pulsar.Refuse(pulsar.Invalid, `The request body must be a JSON object with messages, such as {"messages":[{"payload":"hello"}]}`)

// producerRequest is the body of Pulsar's REST producer, with its messages as M.
type producerRequest[M any] struct {
	producerName, hashingScheme text
	messages                    []M
	// hasUnknownKeys tells that something was ignored, as Pulsar ignores it.
	hasUnknownKeys bool

	body        []byte
	readMessage func(decode decodeMessage) (M, error)
}

// decodeMessage decodes the next message of a body, and returns its JSON.
type decodeMessage func(into any) (json.RawMessage, error)

type producerMessage struct {
	Payload             text      `json:"payload"`
	PayloadBase64       text      `json:"payloadBase64"`
	Key                 text      `json:"key"`
	Properties          stringMap `json:"properties"`
	EventTime           *integer  `json:"eventTime"`
	SequenceID          *integer  `json:"sequenceId"`
	DeliverAt           integer   `json:"deliverAt"`
	DeliverAfterMs      integer   `json:"deliverAfterMs"`
	ReplicationClusters []string  `json:"replicationClusters"`
	// These are pulsub's own, for what a failed publish or a receive gives.
	Partition        *integer            `json:"partition"`
	KeyIsBase64      bool                `json:"keyIsBase64"`
	AttributesBase64 map[string][][]byte `json:"attributesBase64"`
	EventTimeUnix    []int64             `json:"eventTimeUnix"`
	// DisableReplication asks for what always holds here.
	DisableReplication bool `json:"disableReplication"`
}

// parseProducerRequest reads message by message, so that it stops at the limit however many a body holds.
func parseProducerRequest[M any](body []byte, readMessage func(decodeMessage) (M, error)) (*producerRequest[M], error) {
	decoder := json.NewDecoder(bytes.NewReader(body))
	if opening, err := decoder.Token(); err != nil || opening != json.Delim('{') {
		return nil, errNoMessages
	}
	decoder.DisallowUnknownFields()
	parsed := &producerRequest[M]{body: body, readMessage: readMessage}
	for decoder.More() {
		key, err := decoder.Token()
		if err == nil {
			err = parsed.readField(decoder, key)
		}
		if err != nil {
			return nil, badJSON(err)
		}
	}
	if _, err := decoder.Token(); err != nil {
		return nil, badJSON(err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, pulsar.Refuse(pulsar.Invalid, "The request body has more after its JSON object: put all messages in one array")
	}
	if parsed.messages == nil {
		return nil, errNoMessages
	}
	return parsed, nil
}

func (p *producerRequest[M]) readField(decoder *json.Decoder, key json.Token) error {
	switch key {
	case "messages":
		return p.readMessages(decoder)
	case "producerName":
		return decoder.Decode(&p.producerName)
	case "hashingScheme":
		return decoder.Decode(&p.hashingScheme)
	case "keySchema", "valueSchema":
		var schema text
		if err := decoder.Decode(&schema); err != nil {
			return err
		}
		return checkSchema(key, schema)
	case "schemaVersion":
		var version integer
		if err := decoder.Decode(&version); err != nil || version <= 0 {
			return err
		}
		return pulsar.Refuse(pulsar.Unsupported, "pulsub keeps no schemas, so schemaVersion must be -1 or 0")
	}
	p.hasUnknownKeys = true
	return decoder.Decode(new(json.RawMessage))
}

// warnOfUnknownKeys keeps a misspelt key from going unnoticed.
func (p *producerRequest[M]) warnOfUnknownKeys(r *request) {
	if p.hasUnknownKeys {
		r.warn("Unknown keys were ignored: correct or remove them. A message takes keys such as payload, payloadBase64, key and properties, " +
			"and GET /pulsub/v1/openapi.json has them all (docs/use/rest.md)")
	}
}

// checkSchema accepts the schemas under which a payload is stored as it is.
func checkSchema(field json.Token, schema text) error {
	var info struct{ Type string }
	if len(schema) == 0 || (json.Unmarshal(schema, &info) == nil && slices.Contains([]string{"STRING", "BYTES", "NONE"}, info.Type)) {
		return nil
	}
	return pulsar.Refuse(pulsar.Unsupported, "pulsub keeps no schemas: leave %v out, and send encoded data as payloadBase64", field)
}

func (p *producerRequest[M]) readMessages(decoder *json.Decoder) error {
	if opening, err := decoder.Token(); err != nil || opening != json.Delim('[') {
		return errNoMessages
	}
	if p.messages == nil {
		p.messages = []M{}
	}
	decode := func(into any) (json.RawMessage, error) {
		from := decoder.InputOffset()
		err := decoder.Decode(into)
		given := bytes.TrimLeft(p.body[from:decoder.InputOffset()], ", \t\r\n")
		// The decoder reports only its first complaint, and has no type for this one.
		if err != nil && strings.HasPrefix(err.Error(), "json: unknown field") {
			p.hasUnknownKeys, err = true, json.Unmarshal(given, into)
		}
		return given, badJSON(err)
	}
	for decoder.More() {
		if len(p.messages) == MaxBatch {
			return pulsar.Refuse(pulsar.TooLarge, "The request has more than the limit of %d messages", MaxBatch)
		}
		message, err := p.readMessage(decode)
		if err != nil {
			return fmt.Errorf("%w (message %d; none was stored)", err, len(p.messages)+1)
		}
		p.messages = append(p.messages, message)
	}
	_, err := decoder.Token()
	return err
}

func readProducerMessage(decode decodeMessage) (*pulsar.Message, error) {
	var given producerMessage
	if _, err := decode(&given); err != nil {
		return nil, err
	}
	return given.message()
}

func (m *producerMessage) message() (message *pulsar.Message, err error) {
	message = &pulsar.Message{Payload: m.Payload, SequenceID: (*int64)(m.SequenceID)}
	switch {
	case (m.Payload == nil) == (m.PayloadBase64 == nil):
		return nil, pulsar.Refuse(pulsar.Invalid, "A message needs either payload or payloadBase64")
	case len(m.ReplicationClusters) > 1:
		return nil, errNoReplication
	case m.PayloadBase64 != nil:
		if message.Payload, err = decodeBase64(string(m.PayloadBase64)); err != nil {
			return nil, pulsar.Refuse(pulsar.Invalid, "payloadBase64 is not base64: %v", err)
		}
	}
	if message.EventTime, err = m.eventTime(); err != nil {
		return nil, pulsar.Refuse(pulsar.Invalid, "%v", err)
	}
	if m.Partition != nil {
		if message.ToPartition = new(int(*m.Partition)); *m.Partition < 0 {
			return nil, pulsar.Refuse(pulsar.Invalid, "partition counts from 0, so it cannot be %d", *m.Partition)
		}
	}
	if m.DeliverAt > 0 {
		message.DeliverAt = time.UnixMilli(int64(m.DeliverAt))
	} else if m.DeliverAfterMs > 0 {
		message.DeliverAt = time.UnixMilli(time.Now().UnixMilli() + int64(min(m.DeliverAfterMs, math.MaxInt64/2)))
	}
	if message.Properties, err = m.Properties.strings(); err != nil {
		return nil, err
	}
	binary := pulsar.KeyAndAttributes{KeyIsBase64: m.KeyIsBase64, Attributes: m.AttributesBase64}
	if m.Key != nil {
		binary.Key = new(string(m.Key))
	}
	return message, binary.Fill(message)
}

func (m *producerMessage) eventTime() (time.Time, error) {
	switch exact := m.EventTimeUnix; {
	case exact == nil && m.EventTime == nil:
		return time.Time{}, nil
	case exact == nil:
		return pulsar.EventTimeOfMillis(int64(*m.EventTime))
	case m.EventTime == nil && len(exact) == 2 && 0 <= exact[1] && exact[1] < int64(time.Second):
		if at, err := pulsar.EventTimeOf(exact[0], exact[1]); err == nil {
			return at, nil
		}
	}
	return time.Time{}, fmt.Errorf("eventTimeUnix stands in for eventTime, as [seconds since 1970, nanoseconds], within %d seconds either way", pulsar.MaxEventSeconds)
}

// decodeBase64 takes either alphabet, with or without padding and line breaks.
func decodeBase64(encoded string) ([]byte, error) {
	encoded = strings.TrimRight(encoded, "=\r\n")
	if strings.ContainsAny(encoded, "-_") {
		return base64.RawURLEncoding.DecodeString(encoded)
	}
	return base64.RawStdEncoding.DecodeString(encoded)
}
