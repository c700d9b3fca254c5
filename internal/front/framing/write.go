// Package framing is the binary format of range reads and of the Spark sink's publishes, which
// docs/reference/ranges.md describes. It does no I/O.
package framing

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	// Magic opens a stream. Its last byte is the version.
	Magic = "PSR\x01"
	// ContentType names the format in HTTP.
	ContentType = "application/vnd.pulsub.frames"

	headerBytes = 5
)

// Kind is the first byte of a frame.
type Kind byte

// A stream that does not close with End, Again or Failure has been cut.
const (
	Entries   Kind = 'M'
	Skip      Kind = 'S'
	Heartbeat Kind = 'H'
	Publish   Kind = 'P'
	End       Kind = 'E'
	Again     Kind = 'A'
	Failure   Kind = 'F'
)

// The flags of a message.
const (
	hasKey = 1 << iota
	hasEventTime
)

func appendFrame(out []byte, kind Kind, body func([]byte) []byte) []byte {
	at := len(out)
	out = body(append(out, byte(kind), 0, 0, 0, 0))
	binary.BigEndian.PutUint32(out[at+1:], uint32(len(out)-at-headerBytes)) // Callers keep frames to some megabytes.
	return out
}

// AppendEmpty adds a frame of a kind that has no body.
func AppendEmpty(out []byte, kind Kind) []byte { return append(out, byte(kind), 0, 0, 0, 0) }

// AppendEntries adds messages of one lineage, which begin at an offset.
func AppendEntries(out []byte, first int64, lineage string, entries []*pulsar.Entry) []byte {
	return appendFrame(out, Entries, func(out []byte) []byte {
		out = appendCount(appendBytes(appendCount(out, first), lineage), len(entries))
		var previous int64
		for _, entry := range entries {
			published := entry.PublishTime.UnixMicro()
			out, previous = AppendMessage(binary.AppendVarint(out, published-previous), &entry.Message), published
		}
		return out
	})
}

// AppendSkip says that the stream goes on at another offset, since messages have been lost.
func AppendSkip(out []byte, next int64, lineage string) []byte {
	return appendFrame(out, Skip, func(out []byte) []byte { return appendBytes(appendCount(out, next), lineage) })
}

// AppendFailure closes a stream with what would have been the reply, had it not begun.
func AppendFailure(out []byte, status int, reason string) []byte {
	return appendFrame(out, Failure, func(out []byte) []byte { return appendBytes(appendCount(out, status), reason) })
}

// AppendMessage adds one message to the body of an Entries or a Publish frame.
func AppendMessage(out []byte, m *pulsar.Message) []byte {
	flags := len(out)
	if out = append(out, 0); m.HasKey {
		out = appendBytes(out, m.Key)
		out[flags] |= hasKey
	}
	if !m.EventTime.IsZero() {
		out = binary.AppendVarint(out, m.EventTime.UnixMicro())
		out[flags] |= hasEventTime
	}
	count := len(m.Properties) + len(m.Attributes)
	if out = appendCount(appendBytes(out, m.Payload), count); count == 0 {
		return out
	}
	// In order of name, so that a range gives the same bytes every time.
	names := slices.AppendSeq(slices.AppendSeq(make([]string, 0, count), maps.Keys(m.Properties)), maps.Keys(m.Attributes))
	slices.Sort(names)
	for _, name := range names {
		out = appendBytes(out, name)
		if value, single := m.Properties[name]; single {
			out = appendBytes(appendCount(out, 1), value)
			continue
		}
		out = appendCount(out, len(m.Attributes[name]))
		for _, value := range m.Attributes[name] {
			out = appendBytes(out, value)
		}
	}
	return out
}

func appendCount[N int | int64](out []byte, n N) []byte { return binary.AppendUvarint(out, uint64(n)) }

func appendBytes[T string | []byte](out []byte, value T) []byte {
	return append(appendCount(out, len(value)), value...)
}
