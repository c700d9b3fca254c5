package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

var errClosedOutput = &Error{ExitClosedPipe, errors.New("the output was closed; what its reader did not use stays on the subscription")}

// output is where consume writes.
type output struct {
	file *os.File
	// kind is the file's type, also of one that the shell opened.
	kind   os.FileMode
	opened bool
}

func (o *output) isPipe() bool { return o.kind&(os.ModeNamedPipe|os.ModeSocket) != 0 }

// openOutput appends: what an earlier run wrote was acknowledged, and may exist nowhere else.
func openOutput(path string, stdout *os.File, format Format, notices io.Writer) (*output, error) {
	out := &output{file: stdout, opened: path != "" && path != "-"}
	if out.opened {
		var err error
		if out.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
			return nil, err
		}
	}
	info, err := out.file.Stat()
	if err == nil {
		if out.kind = info.Mode().Type(); out.opened && out.kind.IsRegular() {
			err = prepareAppend(out.file, format, notices)
		} else if out.kind.IsRegular() && format != Logical {
			err = endLine(out.file, info.Size())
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

// write returns nil only if all of data was written, and for a file is on the disk.
func (o *output) write(data []byte) error {
	written, err := o.file.Write(data)
	switch {
	case err != nil && o.opened && o.kind.IsRegular():
		return errors.Join(err, o.dropLast(written))
	case err == nil && o.kind.IsRegular():
		return o.file.Sync()
	}
	return explainWrite(err)
}

func explainWrite(err error) error {
	if errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
		return errClosedOutput
	}
	return err
}

// dropLast removes the part of a write that a full disk took, so that the file ends with a whole record.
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
