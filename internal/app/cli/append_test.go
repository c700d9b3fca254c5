package cli

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/workers/logical"
)

func FuzzOnlyAnUnfinishedFrameIsCut(f *testing.F) {
	f.Add([]byte("first"), []byte("second"), uint(3))
	f.Add([]byte{}, []byte{0xff}, uint(0))
	f.Fuzz(func(t *testing.T, first, second []byte, written uint) {
		whole, err := logical.Encode([][]byte{first})
		require.NoError(t, err)
		unfinished, err := logical.Encode([][]byte{second, first})
		require.NoError(t, err)
		unfinished = unfinished[:written%uint(len(unfinished))]
		file := slices.Concat(whole, unfinished)
		cut, err := cutFrame(bytes.NewReader(file), int64(len(file)))
		require.NoError(t, err)
		require.Equal(t, unfinished, cut)

		// Any other bytes are refused, or cut so that nothing more is.
		if cut, err = cutFrame(bytes.NewReader(second), int64(len(second))); err == nil {
			kept, isEnd := bytes.CutSuffix(second, cut)
			require.True(t, isEnd)
			cut, err = cutFrame(bytes.NewReader(kept), int64(len(kept)))
			require.NoError(t, err)
			require.Empty(t, cut)
		}
	})
}
