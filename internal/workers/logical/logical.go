// Package logical is the adapter's format for several messages in one payload, called a frame here:
// the size of all that follows, then each message after its own size. Sizes are 32 bits, big-endian.
package logical

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"github.com/pulsub/pulsub/internal/pulsar"
)

const (
	// PrefixBytes is the width of a size.
	PrefixBytes = 4
	// MaxMessages bounds the messages of one frame: an empty one takes four bytes there, and far more in memory.
	MaxMessages = 100_000
	// MaxBytes is the largest size that the format's signed integers can state.
	MaxBytes = math.MaxInt32
)

// Encode makes one frame of the messages. It fails only beyond MaxMessages or MaxBytes.
func Encode(messages [][]byte) ([]byte, error) {
	size := 0
	for _, message := range messages {
		size += PrefixBytes + len(message)
	}
	if size > MaxBytes || len(messages) > MaxMessages {
		return nil, refuse("would hold %d messages in %d bytes, and the limits are %d and %d", len(messages), size, MaxMessages, MaxBytes)
	}
	buffer := binary.BigEndian.AppendUint32(make([]byte, 0, PrefixBytes+size), uint32(size))
	for _, message := range messages {
		buffer = append(binary.BigEndian.AppendUint32(buffer, uint32(len(message))), message...)
	}
	return buffer, nil
}

// Decode splits a payload that is exactly one frame, or refuses all of it. The messages share the payload's memory.
func Decode(payload []byte) ([][]byte, error) {
	if len(payload) < PrefixBytes {
		return nil, cutInPrefix(len(payload))
	}
	switch size, body := sizeAt(payload), payload[PrefixBytes:]; {
	case size > int64(len(body)):
		return nil, cutInBody(size, int64(len(body)))
	case size < int64(len(body)):
		return nil, refuse("is inconsistent: it announces %d bytes, and %d follow", size, len(body))
	default:
		return split(body)
	}
}

// split checks the whole body before it allocates.
func split(body []byte) ([][]byte, error) {
	count := 0
	for rest := body; len(rest) > 0; {
		if count++; count > MaxMessages {
			return nil, refuse("holds more than the limit of %d messages", MaxMessages)
		}
		if len(rest) < PrefixBytes {
			return nil, refuse("is inconsistent: it ends within the size of message %d", count)
		}
		size := sizeAt(rest)
		if rest = rest[PrefixBytes:]; size > int64(len(rest)) {
			return nil, refuse("is inconsistent: message %d announces %d bytes, and %d are left", count, size, len(rest))
		}
		rest = rest[size:]
	}
	messages := make([][]byte, count)
	for i := range messages {
		end := PrefixBytes + sizeAt(body)
		messages[i], body = body[PrefixBytes:end:end], body[end:]
	}
	return messages, nil
}

// Read takes the next frame from a stream of them, and gives io.EOF at a clean end.
// Memory grows with the bytes that arrive, never with those announced, up to maxBytes.
func Read(stream io.Reader, maxBytes int) ([][]byte, error) {
	var prefix [PrefixBytes]byte
	if count, err := io.ReadFull(stream, prefix[:]); errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, cutInPrefix(count)
	} else if err != nil {
		return nil, err
	}
	size := sizeAt(prefix[:])
	if size > int64(maxBytes) {
		return nil, refuse("announces %d bytes, and the limit is %d (sizes are big-endian)", size, maxBytes)
	}
	var body bytes.Buffer
	if count, err := io.CopyN(&body, stream, size); errors.Is(err, io.EOF) {
		return nil, cutInBody(size, count)
	} else if err != nil {
		return nil, err
	}
	return split(body.Bytes())
}

// Conditions say when a frame is complete: at whichever is met first.
type Conditions struct {
	Count int
	// Bytes is compared with the messages' own bytes, without the sizes. 0 means no condition on size.
	Bytes int
}

// Met tells whether count messages of that many bytes in all complete a frame.
func (c Conditions) Met(count, bytes int) bool {
	return count >= c.Count || (c.Bytes > 0 && bytes >= c.Bytes)
}

func sizeAt(data []byte) int64 { return int64(binary.BigEndian.Uint32(data)) }

func cutInPrefix(count int) error {
	return refuse("is truncated: it has %d of the %d bytes of its size", count, PrefixBytes)
}

func cutInBody(size, count int64) error {
	return refuse("is truncated: it announces %d bytes, and %d follow (sizes are big-endian)", size, count)
}

func refuse(format string, args ...any) error {
	return pulsar.Refuse(pulsar.Invalid, "the logical message "+format, args...)
}
