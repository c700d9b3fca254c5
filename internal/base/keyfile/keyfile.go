// Package keyfile reads the small files that hold keys, tokens and certificates.
package keyfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxBytes = 64 << 10

// Read reads a key or a token. It takes Pulsar's file:// form of a path too.
func Read(path string) ([]byte, error) { return ReadUpTo(path, maxBytes) }

// ReadUpTo is Read with another limit on the size.
func ReadUpTo(path string, limit int) ([]byte, error) {
	if strings.HasPrefix(path, "data:") {
		return nil, errors.New("this must be a file's name: put the data: text in a file, where other users cannot see it")
	}
	file, err := os.Open(strings.TrimPrefix(strings.TrimPrefix(path, "file://"), "file:"))
	if err != nil {
		// Without the name, which may be the secret itself, given by mistake.
		return nil, fmt.Errorf("the file cannot be opened: %w", errors.Unwrap(err))
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(content) > limit {
		return nil, fmt.Errorf("the file is larger than the limit of %d bytes", limit)
	}
	return content, err
}

// Trim gives a text as UTF-8, without the byte order mark and the space that an editor or a shell adds.
func Trim(text []byte) []byte {
	text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text) // It replaces what it cannot read.
	return bytes.TrimSpace(text)
}
