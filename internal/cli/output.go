package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// output is where consume writes.
type output struct {
	file *os.File
	// isRegular is true of a file on disk, also one that the shell opened.
	isRegular bool
	opened    bool
}

// openOutput appends: what an earlier run wrote was acknowledged, and may exist nowhere else.
func openOutput(path string, stdout *os.File, format Format) (*output, error) {
	out := &output{file: stdout, opened: path != "" && path != "-"}
	if out.opened {
		var err error
		if out.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
			return nil, err
		}
	}
	info, err := out.file.Stat()
	out.isRegular = err == nil && info.Mode().IsRegular()
	if out.opened && out.isRegular {
		err = syncFolder(filepath.Dir(path))
		if err == nil && format != Logical && endsWithinLine(path, info.Size()) {
			_, err = out.file.WriteString("\n")
		}
	}
	if err != nil {
		return nil, errors.Join(err, out.close())
	}
	return out, nil
}

// syncFolder makes a new file's name as durable as its contents.
func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func endsWithinLine(path string, size int64) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	var last [1]byte
	_, err = file.ReadAt(last[:], size-1)
	return err == nil && last[0] != '\n'
}

// write returns nil only if all of data was written, and with durably set, is on the disk.
func (o *output) write(data []byte, durably bool) error {
	written, err := o.file.Write(data)
	switch {
	case errors.Is(err, syscall.EPIPE):
		return &Error{ExitClosedPipe, errors.New("the output was closed; what was not written stays on the subscription")}
	case err != nil && o.opened && o.isRegular:
		return errors.Join(err, o.dropLast(written))
	case err == nil && durably && o.isRegular:
		return o.file.Sync()
	}
	return err
}

// dropLast removes the part of a batch that a full disk took, so that the file ends with a whole record.
func (o *output) dropLast(count int) error {
	info, err := o.file.Stat()
	if err == nil {
		err = o.file.Truncate(info.Size() - int64(count))
	}
	if err != nil {
		return fmt.Errorf("the file ends within a record: %w", err)
	}
	return nil
}

func (o *output) close() error {
	if !o.opened {
		return nil
	}
	return o.file.Close()
}
