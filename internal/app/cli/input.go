package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/workers/logical"
	"github.com/pulsub/pulsub/internal/workers/pipe"
)

// Format is how messages are laid out in a file or a pipe.
type Format string

// The formats.
const (
	// Lines is one payload to a line.
	Lines Format = "lines"
	// Raw is each payload and a newline, whatever it holds. It can only be written.
	Raw Format = "raw"
	// JSONL is one JSON object to a line, with the key and the properties too.
	JSONL Format = "jsonl"
	// Logical is the adapter's frames, one after another.
	Logical Format = "logical"
)

// maxRecordBytes bounds a line and a frame. It holds the largest message with every byte escaped.
const maxRecordBytes = 64 << 20

// record is the messages of one line or one frame.
type record struct {
	number   int
	messages []pipe.Input
}

// place names a record for the user.
func (f Format) place(number int) string {
	if f == Logical {
		return fmt.Sprintf("frame %d", number)
	}
	return fmt.Sprintf("line %d", number)
}

// records ends after the first error, which says where the input is wrong.
func (f Format) records(input io.Reader) iter.Seq2[record, error] {
	next := f.reader(input)
	return func(yield func(record, error) bool) {
		for number := 1; ; number++ {
			messages, err := next()
			switch {
			case errors.Is(err, io.EOF):
				return
			case err != nil:
				yield(record{}, &Error{ExitInput, fmt.Errorf("%s: %w", f.place(number), err)})
				return
			case len(messages) > 0 && !yield(record{number, messages}, nil):
				return
			}
		}
	}
}

// reader's function gives no messages for a blank line, and io.EOF at the end.
func (f Format) reader(input io.Reader) func() ([]pipe.Input, error) {
	if f == Logical {
		buffered := bufio.NewReaderSize(input, 64<<10)
		return func() ([]pipe.Input, error) { return readFrame(buffered) }
	}
	lines := bufio.NewScanner(asUTF8(input))
	lines.Buffer(make([]byte, 64<<10), maxRecordBytes)
	lines.Split(lineSplitter())
	return func() ([]pipe.Input, error) {
		line, err := readLine(lines)
		switch {
		case err != nil || len(bytes.TrimSpace(line)) == 0:
			return nil, err
		case f == Lines:
			return []pipe.Input{{Message: pulsar.Message{Payload: bytes.Clone(line)}}}, nil
		}
		message, err := parseJSONLine(line)
		return []pipe.Input{message}, err
	}
}

// lineSplitter ends lines at a line feed. Only in an input that has none do they end at a carriage return.
func lineSplitter() bufio.SplitFunc {
	hasFeeds, isFirst, searched := true, true, 0
	return func(data []byte, atEOF bool) (advance int, line []byte, err error) {
		// A long line comes in many short reads, and must not be searched from its start after each.
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		if isFirst && atEOF {
			hasFeeds = bytes.Contains(data, []byte("\n"))
		}
		if !hasFeeds {
			if end := bytes.IndexByte(data, '\r'); end >= 0 {
				isFirst = false
				return end + 1, data[:end], nil
			}
		}
		advance, line, err = bufio.ScanLines(data, atEOF)
		isFirst = isFirst && advance == 0
		return advance, line, err
	}
}

func readFrame(input io.Reader) ([]pipe.Input, error) {
	payloads, err := logical.Read(input, maxRecordBytes)
	messages := make([]pipe.Input, len(payloads))
	for i, payload := range payloads {
		messages[i].Payload = payload
	}
	return messages, err
}

func readLine(lines *bufio.Scanner) ([]byte, error) {
	// After a failed read the scanner still gives the part of a line that it has.
	more := lines.Scan()
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("it is longer than the limit of %d bytes", maxRecordBytes)
	case err != nil:
		return nil, err
	case !more:
		return nil, io.EOF
	}
	// Files that were joined with cat each keep their byte order mark.
	return bytes.TrimRight(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")), "\r"), nil
}

// openInput takes - and the empty path for stdin.
func openInput(path string, stdin *os.File) (input *os.File, closeInput func(), err error) {
	if path == "" || path == "-" {
		return stdin, func() {}, nil
	}
	input, err = os.Open(path)
	return input, func() { _ = input.Close() }, err
}

// interruptible is a reader that ctx can end. Nothing can end a read of a terminal or of an inherited pipe,
// so that read is left behind, for the process is about to exit.
type interruptible struct {
	ctx   context.Context
	input io.Reader
}

func (r interruptible) Read(into []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, r.ctx.Err()
	}
	return unlessAbandoned(r.ctx, func() (int, error) { return r.input.Read(into) })
}

// unlessAbandoned leaves a read or a write behind when ctx ends, since nothing can end one that blocks.
func unlessAbandoned(ctx context.Context, transfer func() (int, error)) (int, error) {
	var count int
	done := make(chan error, 1)
	go func() {
		var err error
		count, err = transfer()
		done <- err
	}()
	select {
	case err := <-done:
		return count, err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// asUTF8 drops a byte order mark and converts UTF-16, which Windows PowerShell writes. Other bytes pass unchanged.
// It gives nothing until three bytes or the end have come.
func asUTF8(input io.Reader) io.Reader {
	return transform.NewReader(input, unicode.BOMOverride(transform.Nop))
}
