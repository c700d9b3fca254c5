package translate

import (
	"encoding/base64"
	"errors"
	"math"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// The fields of Pulsar's MessageIdData that pulsub writes.
const (
	ledgerField    protowire.Number = 1
	entryField     protowire.Number = 2
	partitionField protowire.Number = 3
	batchSizeField protowire.Number = 6
)

var errNotAnID = errors.New("not a message id: expected base64, exactly as a delivery or a publish result gave it")

// EncodeID gives an id as Pulsar's WebSocket API writes it: a protobuf in base64.
func EncodeID(id pulsar.MessageID) string {
	data := appendVarint(make([]byte, 0, 32), ledgerField, id.Ledger)
	data = appendVarint(data, entryField, id.Entry)
	if id.Partition != pulsar.NoPartition {
		data = appendVarint(data, partitionField, int64(id.Partition))
	}
	// Pulsar writes the size of the batch also for a message that was in none.
	return base64.StdEncoding.EncodeToString(appendVarint(data, batchSizeField, 0))
}

func appendVarint(data []byte, field protowire.Number, value int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(data, field, protowire.VarintType), uint64(value))
}

// DecodeID undoes EncodeID. It skips the fields about batches, since each of pulsub's entries is one message.
func DecodeID(text string) (pulsar.MessageID, error) {
	// An id that was put in a query without escaping arrives with spaces for its plus signs.
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.ReplaceAll(text, " ", "+"), "="))
	if err != nil {
		return pulsar.MessageID{}, errNotAnID
	}
	id := pulsar.MessageID{Partition: pulsar.NoPartition}
	var hasLedger, hasEntry bool
	for len(data) > 0 {
		field, kind, size := protowire.ConsumeField(data)
		if size < 0 {
			return pulsar.MessageID{}, errNotAnID
		}
		if kind == protowire.VarintType {
			_, _, tagSize := protowire.ConsumeTag(data)
			value, _ := protowire.ConsumeVarint(data[tagSize:])
			switch field {
			case ledgerField:
				id.Ledger, hasLedger = int64(value), true
			case entryField:
				id.Entry, hasEntry = int64(value), true
			case partitionField:
				id.Partition = int(int64(value))
			}
		}
		data = data[size:]
	}
	if !hasLedger || !hasEntry || id.Partition < pulsar.NoPartition || id.Partition > math.MaxInt32 {
		return pulsar.MessageID{}, errNotAnID
	}
	return id, nil
}
