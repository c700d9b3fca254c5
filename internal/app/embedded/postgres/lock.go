package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/googleapis/gax-go/v2"
)

var errLocked = errors.New("locked by another process")

// tryLock holds path until unlock, or until this process dies. Go opens files
// close-on-exec, so a Postgres that outlives pulsub does not keep the lock.
func tryLock(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if err == nil {
		return file, nil
	}
	_ = file.Close()
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, errLocked
	}
	return nil, fmt.Errorf("lock %s: %w", path, err)
}

// waitForLock polls, because a blocking flock cannot be cancelled.
func waitForLock(ctx context.Context, path string) (*os.File, error) {
	for {
		if file, err := tryLock(path); !errors.Is(err, errLocked) {
			return file, err
		}
		if gax.Sleep(ctx, 50*time.Millisecond) != nil {
			return nil, fmt.Errorf("wait for %s: %w", path, context.Cause(ctx))
		}
	}
}

// unlock does more than close, since a child that is between fork and exec
// shares the file for a moment.
func unlock(file *os.File) {
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
	_ = file.Close()
}

// lockDataDir takes dir for this pulsub, or fails at once.
func lockDataDir(dir string) (*os.File, error) {
	path := filepath.Join(dir, "postgres.lock")
	file, err := tryLock(path)
	if errors.Is(err, errLocked) {
		holder, _ := os.ReadFile(path)
		return nil, fmt.Errorf("the data directory %s is in use by another pulsub (pid %.10s): stop that one, or choose another --data-dir", dir, holder)
	}
	if err != nil {
		return nil, fmt.Errorf("claim the data directory (--data-dir chooses another): %w", err)
	}
	// The pid only serves the message above, so a full disk need not stop us here.
	_ = file.Truncate(0)
	_, _ = file.WriteString(strconv.Itoa(os.Getpid()))
	return file, nil
}
