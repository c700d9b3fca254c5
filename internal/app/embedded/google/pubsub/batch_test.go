package pubsub

import (
	"bytes"
	"testing"

	pb "cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"
)

func TestAStoredBatchIsWhatProtobufWouldWrite(t *testing.T) {
	message := rapid.Custom(func(t *rapid.T) *pb.PubsubMessage {
		m := &pb.PubsubMessage{
			Data:        bytes.Repeat(rapid.SliceOf(rapid.Byte()).Draw(t, "data"), rapid.IntRange(1, 2000).Draw(t, "repeats")),
			Attributes:  rapid.MapOf(rapid.String(), rapid.StringN(0, 200, -1)).Draw(t, "attributes"),
			OrderingKey: rapid.String().Draw(t, "key"),
		}
		if rapid.Bool().Draw(t, "has a newer field") {
			m.ProtoReflect().SetUnknown([]byte{15 << 3, 1})
		}
		return m
	})
	compressed := 0
	rapid.Check(t, func(t *rapid.T) {
		request := &pb.PublishRequest{Topic: "projects/p/topics/t", Messages: rapid.SliceOfN(message, 1, 5).Draw(t, "messages")}
		written := newBatch(request.Messages)
		require.Equal(t, proto.Size(request), written.requestSize(request.Topic))

		row, read := written.pack(), &batch{}
		if row.plainBytes != nil {
			compressed++
		}
		require.NoError(t, read.unpack(row, int64(len(request.Messages))))
		require.Equal(t, written.messages, read.messages)
		for i, want := range request.Messages {
			var got pb.PubsubMessage
			require.NoError(t, proto.Unmarshal(read.messages[i], &got))
			require.True(t, proto.Equal(want, &got))
		}
	})
	require.Positive(t, compressed)
}

func FuzzAnUnpackedRowSurvivesPacking(f *testing.F) {
	for _, size := range []int{1, compressFrom} {
		written := newBatch([]*pb.PubsubMessage{{Data: make([]byte, size)}, {Attributes: map[string]string{"a": "b"}}})
		row := written.pack()
		f.Add(row.messages, row.plainBytes != nil, uint16(len(written.encoded)), int64(2))
	}
	f.Add([]byte{0}, false, uint16(0), int64(-1))
	f.Add([]byte{0, 0}, false, uint16(0), int64(1))
	f.Fuzz(func(t *testing.T, messages []byte, compressed bool, plainBytes uint16, count int64) {
		row, read, again := packed{messages: messages}, &batch{}, &batch{}
		if compressed {
			row.plainBytes = new(int32(plainBytes))
		}
		if err := read.unpack(row, count); err != nil {
			require.ErrorIs(t, err, errDamaged)
			return
		}
		require.Len(t, read.messages, int(count))
		require.Error(t, again.unpack(row, count+1), "it has more messages than were read")
		require.NoError(t, again.unpack(read.pack(), count))
		require.Equal(t, read.messages, again.messages)
	})
}
