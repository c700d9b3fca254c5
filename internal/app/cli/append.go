package cli

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/pulsub/pulsub/internal/workers/logical"
)

// maxCutBytes is above the largest record that consume writes, which is a frame.
const maxCutBytes = 80 << 20

// prepareAppend leaves a file ending with a whole record, and holds a shared lock until it is closed.
// While another consume has the file, an unfinished record may be one that it is writing.
func prepareAppend(file *os.File, format Format, notices io.Writer) error {
	fd := int(file.Fd())
	if err := syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
		if err := setAsideCutRecord(file, format, notices); err != nil {
			return err
		}
	}
	_ = syscall.Flock(fd, syscall.LOCK_SH) // Not every file system has locks.
	return syncFolder(filepath.Dir(file.Name()))
}

// setAsideCutRecord moves what a killed run left of a record to another file. Its message was not acknowledged,
// but the bytes are kept, since they may as well be a last line that someone wrote without a newline.
func setAsideCutRecord(file *os.File, format Format, notices io.Writer) error {
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return err
	}
	content, err := os.Open(file.Name())
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	findCut := cutLine
	if format == Logical {
		findCut = cutFrame
	}
	cut, err := findCut(content, info.Size())
	switch {
	case err != nil:
		return fmt.Errorf("cannot append to %s in the format %s: %w", file.Name(), format, err)
	case len(cut) == 0:
		return nil
	case format == JSONL && json.Valid(cut):
		_, err = file.WriteString("\n")
		return err
	}
	aside, err := os.CreateTemp(filepath.Dir(file.Name()), filepath.Base(file.Name())+".cut-")
	if err != nil {
		return err
	}
	_, err = aside.Write(cut)
	if err := errors.Join(err, aside.Sync(), aside.Close(), syncFolder(filepath.Dir(file.Name()))); err != nil {
		return err
	}
	fmt.Fprintf(notices, "pulsub: %s ended within a record, whose %d bytes are moved to %s. If a killed run left them, that message comes again\n",
		file.Name(), len(cut), aside.Name())
	return file.Truncate(info.Size() - int64(len(cut)))
}

// endLine keeps a record from being joined to what a killed run left in a file that the shell has opened.
func endLine(file *os.File, size int64) error {
	content, err := os.Open(fmt.Sprint("/dev/fd/", file.Fd()))
	if err != nil {
		return nil // Not every system lets such a file be read.
	}
	defer func() { _ = content.Close() }()
	var last [1]byte
	if count, _ := content.ReadAt(last[:], size-1); count == 1 && last[0] != '\n' {
		_, err = file.WriteString("\n")
	}
	return err
}

// cutLine gives what follows the last newline.
func cutLine(file io.ReaderAt, size int64) ([]byte, error) {
	for length := int64(4 << 10); ; length = min(8*length, maxCutBytes) {
		tail := make([]byte, min(length, size))
		if _, err := file.ReadAt(tail, size-int64(len(tail))); err != nil {
			return nil, err
		}
		if at := bytes.LastIndexByte(tail, '\n'); at >= 0 || length >= size {
			return tail[at+1:], nil
		}
		if length == maxCutBytes {
			return nil, errors.New("it does not consist of lines; name another file")
		}
	}
}

// cutFrame gives what follows the last whole frame, which can be found only from the start.
func cutFrame(file io.ReaderAt, size int64) ([]byte, error) {
	frames, whole := bufio.NewReaderSize(io.NewSectionReader(file, 0, size), 64<<10), int64(0)
	for size-whole >= logical.PrefixBytes {
		prefix, err := frames.Peek(logical.PrefixBytes)
		if err != nil {
			return nil, err
		}
		length := logical.PrefixBytes + int64(binary.BigEndian.Uint32(prefix))
		if length > maxCutBytes {
			return nil, errors.New("it does not consist of logical messages; name another file")
		}
		if whole+length > size {
			break
		}
		if _, err := frames.Discard(int(length)); err != nil {
			return nil, err
		}
		whole += length
	}
	return io.ReadAll(frames)
}
