package translate_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/translate"
)

func TestARecordComesBackFromLabelsThatGoogleAllows(t *testing.T) {
	t.Parallel()
	random := rand.NewChaCha8([32]byte{13})
	for size := translate.MaxOrigin; size > 0; size -= 1 + size/16 {
		record := make([]byte, size)
		_, _ = random.Read(record)
		labels := translate.OriginLabels(record)
		require.LessOrEqual(t, len(labels)+len(translate.Labels("")), 64)
		for name, value := range labels {
			require.Regexp(t, `^[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}$`, name+"="+value)
		}
		require.Equal(t, record, translate.OriginIn(labels))
	}
	require.Empty(t, translate.OriginLabels(make([]byte, translate.MaxOrigin+1)))
}
