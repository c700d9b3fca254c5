package logical_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"runtime"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/workers/logical"
)

const sample = "\x00\x00\x00\x11" + "\x00\x00\x00\x02hi" + "\x00\x00\x00\x00" + "\x00\x00\x00\x03you"

func TestSizesAreBigEndianAndTheTotalLeavesItselfOut(t *testing.T) {
	frame, err := logical.Encode([][]byte{[]byte("hi"), nil, []byte("you")})
	require.NoError(t, err)
	require.Equal(t, sample, string(frame))
}

func TestFramesComeBackWholeAndOneAfterAnother(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		frames := rapid.SliceOf(rapid.SliceOf(rapid.SliceOf(rapid.Byte()))).Draw(t, "frames")
		var file []byte
		for _, messages := range frames {
			frame, err := logical.Encode(messages)
			require.NoError(t, err)
			file = append(file, frame...)
			decoded, err := logical.Decode(frame)
			require.NoError(t, err)
			require.Equal(t, messages, decoded)
		}
		stream := iotest.OneByteReader(bytes.NewReader(file))
		for _, messages := range frames {
			read, err := logical.Read(stream, logical.MaxBytes)
			require.NoError(t, err)
			require.Equal(t, messages, read)
		}
		_, err := logical.Read(stream, logical.MaxBytes)
		require.ErrorIs(t, err, io.EOF)
	})
}

func TestAFrameCutAnywhereIsRefusedWhole(t *testing.T) {
	for end := 1; end < len(sample); end++ {
		cut := []byte(sample[:end])
		messages, err := logical.Decode(cut)
		require.ErrorContains(t, err, "truncated")
		require.Nil(t, messages)
		messages, err = logical.Read(bytes.NewReader(cut), 100)
		require.ErrorContains(t, err, "truncated")
		require.Nil(t, messages)
	}
}

func TestAnInconsistentFrameIsRefusedWhole(t *testing.T) {
	crowded := binary.BigEndian.AppendUint32(nil, (logical.MaxMessages+1)*logical.PrefixBytes)
	crowded = append(crowded, make([]byte, (logical.MaxMessages+1)*logical.PrefixBytes)...)
	for reason, frame := range map[string]string{
		"announces 17 bytes, and 18 follow":    sample + "!",
		"ends within the size of message 2":    "\x00\x00\x00\x07\x00\x00\x00\x01a\x00\x00",
		"message 1 announces 4294967295 bytes": "\x00\x00\x00\x05\xff\xff\xff\xffa",
		"more than the limit of 100000":        string(crowded),
	} {
		messages, err := logical.Decode([]byte(frame))
		var refusal *pulsar.Error
		require.ErrorAs(t, err, &refusal)
		require.Equal(t, pulsar.Invalid, refusal.Kind)
		require.Contains(t, refusal.Reason, reason)
		require.Nil(t, messages)
	}
}

func TestAHugeLengthAllocatesNothingForIt(t *testing.T) {
	frame := []byte("\x7f\xff\xff\xff\x7f\xff\xff\xf0abc")
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, decodeErr := logical.Decode(frame)
	_, readErr := logical.Read(bytes.NewReader(frame), logical.MaxBytes)
	_, limitErr := logical.Read(bytes.NewReader(frame), 100)
	runtime.ReadMemStats(&after)
	require.ErrorContains(t, decodeErr, "truncated")
	require.ErrorContains(t, readErr, "truncated")
	require.ErrorContains(t, limitErr, "the limit is 100")
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<10))
}

func TestTheFirstConditionMetCompletesAFrame(t *testing.T) {
	both := logical.Conditions{Count: 3, Bytes: 10}
	require.False(t, both.Met(2, 9))
	require.True(t, both.Met(3, 0))
	require.True(t, both.Met(1, 10))
	require.False(t, logical.Conditions{Count: 3}.Met(2, 1<<30), "0 is no condition on size")
}

func FuzzDecode(f *testing.F) {
	for _, seed := range []string{sample, sample[:9], "", "\x00\x00\x00\x00", "\xff\xff\xff\xff"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, payload []byte) {
		stream := bytes.NewReader(payload)
		read, readErr := logical.Read(stream, logical.MaxBytes)
		messages, err := logical.Decode(payload)
		require.Equal(t, readErr == nil && stream.Len() == 0, err == nil, "Read and Decode disagree")
		if err == nil {
			require.Equal(t, read, messages)
			again, err := logical.Encode(messages)
			require.NoError(t, err)
			require.Equal(t, payload, again)
		}
	})
}
