package search

import (
	"encoding/base64"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzAParsedBookmarkSurvivesWriting(f *testing.F) {
	f.Add([]byte{14, 1, 200, 1})
	f.Add([]byte{14, 0, 20, 2, 5, 4, 0})
	f.Fuzz(func(t *testing.T, packed []byte) {
		parsed, ok := parseBookmark(base64.RawURLEncoding.EncodeToString(packed))
		if !ok {
			return
		}
		again, ok := parseBookmark(parsed.String())
		require.True(t, ok)
		require.Equal(t, parsed, again)
	})
}
