package lite

import (
	"cmp"
	"fmt"
	"time"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// The fields of MessageResponse and SequencedMessage that are written or found without their Go types.
const (
	messagesField  = 1
	sizeBytesField = 4
)

// position is a place in a partition: an offset, and the size of all the messages that came before it.
type position struct{ offset, bytes int64 }

// batch is a row of a log: messages with consecutive offsets and one publish time.
// It does not change once it is staged.
type batch struct {
	start     position
	published int64
	// encoded is a MessageResponse, and so is any run of its messages.
	encoded []byte
	// ends has, for each message, where it ends in encoded and the sizes up to there.
	ends []boundary
}

type boundary struct {
	encoded int
	bytes   int64
}

// before returns the boundary ahead of the message at offset, which may be the batch's end.
func (b *batch) before(offset int64) boundary {
	if offset <= b.start.offset {
		return boundary{}
	}
	return b.ends[offset-b.start.offset-1]
}

func (b *batch) at(offset int64) position {
	return position{offset, b.start.bytes + b.before(offset).bytes}
}

func (b *batch) end() position { return b.at(b.start.offset + int64(len(b.ends))) }

func (b *batch) slice(from, to int64) []byte {
	end := b.before(to).encoded
	return b.encoded[b.before(from).encoded:end:end]
}

// add appends a message whose encoding is known to succeed.
func (b *batch) add(m *pb.SequencedMessage) {
	b.encoded = protowire.AppendTag(b.encoded, messagesField, protowire.BytesType)
	b.encoded = protowire.AppendVarint(b.encoded, uint64(proto.Size(m)))
	// Only invalid UTF-8 can fail, which the decoding of the request has refused.
	b.encoded, _ = proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(b.encoded, m)
	b.ends = append(b.ends, boundary{len(b.encoded), b.end().bytes - b.start.bytes + m.SizeBytes})
}

// index finds the boundaries of a stored batch. It skips over the payloads.
func (b *batch) index() error {
	var end boundary
	for end.encoded < len(b.encoded) {
		_, _, tag := protowire.ConsumeTag(b.encoded[end.encoded:])
		fields, n := protowire.ConsumeBytes(b.encoded[end.encoded+max(tag, 0):])
		size := sizeBytesOf(fields)
		if tag < 0 || n < 0 || size == 0 {
			return fmt.Errorf("the batch at offset %d is corrupt", b.start.offset)
		}
		end = boundary{end.encoded + tag + n, end.bytes + size}
		b.ends = append(b.ends, end)
	}
	return nil
}

// sizeBytesOf returns 0 if fields is not a stored SequencedMessage.
func sizeBytesOf(fields []byte) int64 {
	for {
		number, _, n := protowire.ConsumeField(fields)
		if n < 0 {
			return 0
		}
		if number == sizeBytesField {
			size, _ := protowire.ConsumeVarint(fields[protowire.SizeTag(number):])
			return int64(size)
		}
		fields = fields[n:]
	}
}

// eventTimes decodes the messages from one offset up to another, and returns their event times.
func (b *batch) eventTimes(from, to int64) ([]time.Time, error) {
	var decoded pb.MessageResponse
	if err := proto.Unmarshal(b.slice(from, to), &decoded); err != nil {
		return nil, status.Errorf(codes.DataLoss, "the batch at offset %d is corrupt: %v", b.start.offset, err)
	}
	times := make([]time.Time, len(decoded.Messages))
	for i, m := range decoded.Messages {
		times[i] = eventTime(m)
	}
	return times, nil
}

// eventTime falls back on the publish time, as Lite does, and is cut to the microseconds that rows hold.
func eventTime(m *pb.SequencedMessage) time.Time {
	return cmp.Or(m.Message.GetEventTime(), m.PublishTime).AsTime().Truncate(time.Microsecond)
}
