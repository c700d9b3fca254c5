package pubsub

import (
	"bytes"
	"errors"
	"sync"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/klauspost/compress/s2"
	"google.golang.org/protobuf/encoding/protowire"
)

// The fields of a PubsubMessage that are stored, and those of an entry of a map.
const (
	fieldData, fieldAttributes, fieldOrderingKey protowire.Number = 1, 2, 5
	fieldName, fieldValue                        protowire.Number = 1, 2
)

// compressFrom is the size from which a batch is worth compressing: smaller ones share a page of Postgres'.
const compressFrom = 4 << 10

var errDamaged = errors.New("a stored batch is damaged")

// batch is the messages of one Publish call. It does not change once it is committed.
type batch struct {
	first     int64
	published int64
	key       string
	encoded   []byte
	// messages are slices of encoded, each a PubsubMessage without its id and time.
	messages [][]byte
}

// newBatch encodes by hand: the library's reflection over the attributes takes nearly three times as long, which is
// a thirtieth of all that a message costs when it is published with many others.
func newBatch(messages []*pb.PubsubMessage) *batch {
	sizes, total := make([]int, len(messages)), 0
	for i, m := range messages {
		sizes[i] = messageSize(m)
		total += protowire.SizeBytes(sizes[i])
	}
	b := &batch{key: messages[0].OrderingKey, encoded: make([]byte, 0, total), messages: make([][]byte, len(messages))}
	for i, m := range messages {
		b.encoded = appendMessage(protowire.AppendVarint(b.encoded, uint64(sizes[i])), m)
		end := len(b.encoded)
		b.messages[i] = b.encoded[end-sizes[i] : end : end]
	}
	return b
}

// fieldSize is for a field of bytes whose number is below 16.
func fieldSize(length int) int { return 1 + protowire.SizeBytes(length) }

func attributeSize(name, value string) int { return fieldSize(len(name)) + fieldSize(len(value)) }

func messageSize(m *pb.PubsubMessage) int {
	size := len(m.ProtoReflect().GetUnknown())
	if len(m.Data) > 0 {
		size += fieldSize(len(m.Data))
	}
	for name, value := range m.Attributes {
		size += fieldSize(attributeSize(name, value))
	}
	if m.OrderingKey != "" {
		size += fieldSize(len(m.OrderingKey))
	}
	return size
}

func appendMessage(to []byte, m *pb.PubsubMessage) []byte {
	if len(m.Data) > 0 {
		to = protowire.AppendBytes(protowire.AppendTag(to, fieldData, protowire.BytesType), m.Data)
	}
	for name, value := range m.Attributes {
		to = protowire.AppendVarint(protowire.AppendTag(to, fieldAttributes, protowire.BytesType), uint64(attributeSize(name, value)))
		to = appendText(appendText(to, fieldName, name), fieldValue, value)
	}
	if m.OrderingKey != "" {
		to = appendText(to, fieldOrderingKey, m.OrderingKey)
	}
	return append(to, m.ProtoReflect().GetUnknown()...)
}

func appendText(to []byte, field protowire.Number, text string) []byte {
	return protowire.AppendString(protowire.AppendTag(to, field, protowire.BytesType), text)
}

// requestSize is that of the PublishRequest that holds the batch.
func (b *batch) requestSize(topic string) int {
	return fieldSize(len(topic)) + len(b.messages) + len(b.encoded)
}

func (b *batch) end() int64 { return b.first + int64(len(b.messages)) }

// packed is a batch's messages as a row holds them. plainBytes is nil unless they are compressed.
type packed struct {
	messages   []byte
	plainBytes *int32
}

var scratches = sync.Pool{New: func() any { return new([]byte) }}

// pack compresses if that saves an eighth.
func (b *batch) pack() packed {
	if len(b.encoded) >= compressFrom {
		scratch, _ := scratches.Get().(*[]byte) // The pool holds nothing else.
		defer scratches.Put(scratch)
		*scratch = s2.Encode((*scratch)[:cap(*scratch)], b.encoded)
		if len(*scratch) <= len(b.encoded)*7/8 {
			return packed{messages: bytes.Clone(*scratch), plainBytes: new(int32(len(b.encoded)))}
		}
	}
	return packed{messages: b.encoded}
}

// unpack fills a batch of count messages from its row.
func (b *batch) unpack(row packed, count int64) (err error) {
	if b.encoded = row.messages; row.plainBytes != nil {
		// The decoder would allocate whatever length a damaged row claims.
		if length, err := s2.DecodedLen(row.messages); err != nil || length != int(*row.plainBytes) {
			return errors.Join(errDamaged, err)
		}
		if b.encoded, err = s2.Decode(nil, row.messages); err != nil {
			return errors.Join(errDamaged, err)
		}
	}
	if count < 0 || count > int64(len(b.encoded)) {
		return errDamaged
	}
	b.messages = make([][]byte, count)
	rest := b.encoded
	for i := range b.messages {
		message, n := protowire.ConsumeBytes(rest)
		if n < 0 {
			return errDamaged
		}
		b.messages[i], rest = message[:len(message):len(message)], rest[n:]
	}
	if len(rest) > 0 {
		return errDamaged
	}
	return nil
}
