package lite

import (
	"slices"
	"testing"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
)

func FuzzAStoredRowIsIndexedAsItWasWritten(f *testing.F) {
	var seed batch
	seed.add(&pb.SequencedMessage{Cursor: &pb.Cursor{Offset: 3}, Message: &pb.PubSubMessage{Data: []byte("data")}, SizeBytes: 6})
	seed.add(&pb.SequencedMessage{SizeBytes: 300})
	f.Add(seed.encoded)
	f.Fuzz(func(t *testing.T, row []byte) {
		if read := (batch{encoded: row}); read.index() == nil {
			var joined []byte
			for offset := range read.end().offset {
				joined = append(joined, read.slice(offset, offset+1)...)
			}
			require.True(t, slices.Equal(row, joined), "the messages do not make up the row")
		}

		var response pb.MessageResponse
		if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(row, &response) != nil {
			return
		}
		var written batch
		for _, m := range response.GetMessages() {
			m.SizeBytes = max(m.GetSizeBytes(), 1) // Every stored message has a size.
			written.add(m)
		}
		read := batch{encoded: written.encoded}
		require.NoError(t, read.index())
		require.Equal(t, written.ends, read.ends)
	})
}
