package handlers

import (
	"errors"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// parsePublish reads the usual body in one pass, several times as fast as encoding/json. Whatever that pass does not take,
// every mistake included, goes to parseProducerRequest, which has Pulsar's leniency and the reasons.
func parsePublish(body []byte) (*producerRequest[*pulsar.Message], error) {
	if parsed, ok := parsePlainPublish(body); ok {
		return parsed, nil
	}
	return parseProducerRequest(body, readProducerMessage)
}

var onlyKnownKeys = jsonv2.RejectUnknownMembers(true)

func parsePlainPublish(body []byte) (*producerRequest[*pulsar.Message], bool) {
	var given struct {
		ProducerName  text          `json:"producerName"`
		HashingScheme text          `json:"hashingScheme"`
		Messages      plainMessages `json:"messages"`
	}
	if jsonv2.Unmarshal(body, &given, onlyKnownKeys) != nil || len(given.Messages) == 0 {
		return nil, false
	}
	return &producerRequest[*pulsar.Message]{producerName: given.ProducerName, hashingScheme: given.HashingScheme, messages: given.Messages}, true
}

var errNotPlain = errors.New("not an array of messages within the limit")

// plainMessages stops at the limit, however many a body holds.
type plainMessages []*pulsar.Message

func (m *plainMessages) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if opening, err := decoder.ReadToken(); err != nil || opening.Kind() != '[' {
		return errNotPlain
	}
	var given producerMessage
	for decoder.PeekKind() != ']' {
		if given = (producerMessage{}); len(*m) == MaxBatch {
			return errNotPlain
		}
		if err := jsonv2.UnmarshalDecode(decoder, &given); err != nil {
			return err
		}
		message, err := given.message()
		if err != nil {
			return err
		}
		*m = append(*m, message)
	}
	_, err := decoder.ReadToken()
	return err
}
