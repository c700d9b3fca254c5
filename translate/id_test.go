package translate_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/translate"
)

func TestIDsAreWrittenAsPulsarWritesThem(t *testing.T) {
	// Pulsar 4.0.7 gave each pair, as a messageId and as a dead letter's ORIGIN_MESSAGE_ID.
	for encoded, text := range map[string]string{"CKQJEAAwAA==": "1188:0:-1", "CK4JEAAYATAA": "1198:0:1"} {
		id, err := translate.DecodeID(encoded)
		require.NoError(t, err)
		require.Equal(t, text, id.String())
		require.Equal(t, encoded, translate.EncodeID(id))
	}
}

func TestEveryIDSurvivesEncodingAndAnUnescapedQuery(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := pulsar.MessageID{
			Position:  pulsar.Position{Ledger: rapid.Int64().Draw(t, "ledger"), Entry: rapid.Int64().Draw(t, "entry")},
			Partition: rapid.IntRange(pulsar.NoPartition, math.MaxInt32).Draw(t, "partition"),
		}
		encoded := translate.EncodeID(id)
		for _, text := range []string{encoded, strings.ReplaceAll(encoded, "+", " "), strings.TrimRight(encoded, "=")} {
			decoded, err := translate.DecodeID(text)
			require.NoError(t, err)
			require.Equal(t, id, decoded)
		}
	})
}

func TestWhatIsNoIDIsRefused(t *testing.T) {
	for _, text := range []string{"", "!!", "zzz", "1188:0:-1", "CKQJ", "CKQJEA==", "EAA="} {
		_, err := translate.DecodeID(text)
		require.ErrorContains(t, err, "not a message id", "%q", text)
	}
}
