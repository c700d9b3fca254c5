package cli

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFileThatIsCutAnywhereKeepsItsWholeRecordsAndLosesNoByte(t *testing.T) {
	t.Parallel()
	for format, record := range map[Format]string{Lines: "one\n", JSONL: `{"a":1}` + "\n", Logical: "\x00\x00\x00\x05\x00\x00\x00\x01\n"} {
		for length := range len(record) {
			path := filepath.Join(t.TempDir(), "out")
			require.NoError(t, os.WriteFile(path, []byte(record+record[:length]), 0o600))
			out, err := openOutput(path, nil, format, io.Discard)
			require.NoError(t, err)
			require.NoError(t, out.close())

			want, wantAside := record, record[:length]
			if format == JSONL && length == len(record)-1 {
				want, wantAside = record+record, ""
			}
			require.Equal(t, want, contentOf(t, path))
			require.Equal(t, wantAside, contentOf(t, path+".cut-*"))
		}
	}
}

func contentOf(t *testing.T, pattern string) (all string) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		all += string(content)
	}
	return all
}

func TestAFileIsLeftAloneIfInUseOrOfAnotherFormat(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "out")
	first, err := openOutput(path, nil, Lines, io.Discard)
	require.NoError(t, err)
	require.NoError(t, first.write([]byte("being writ")))
	second, err := openOutput(path, nil, Lines, io.Discard)
	require.NoError(t, err)
	require.NoError(t, first.close())
	require.NoError(t, second.close())

	_, err = openOutput(path, nil, Logical, io.Discard)
	require.ErrorContains(t, err, "does not consist of logical messages")
	require.Equal(t, "being writ", contentOf(t, path))
}

func TestAPayloadIsALineIfItIsReadBackTheSame(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(2, 13))
	pieces := []string{"a", "é", " ", "\t", "\r", "\n", "\x00", "\ufeff", "\xff", "\xfe"}
	for range 2000 {
		var payload []byte
		for range random.IntN(4) {
			payload = append(payload, pieces[random.IntN(len(pieces))]...)
		}
		var read [][]byte
		for record, err := range Lines.records(bytes.NewReader(append(bytes.Clone(payload), '\n'))) {
			require.NoError(t, err)
			read = append(read, record.messages[0].Payload)
		}
		require.Equal(t, len(read) == 1 && bytes.Equal(read[0], payload), isLine(payload), "%q", payload)
	}
}
