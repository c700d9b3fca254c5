package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/googleapis/gax-go/v2"
	"golang.org/x/sys/unix"
)

const (
	// A reader must outlive its last record by twice what it has needed for one, within these bounds.
	shortestOutliving, longestOutliving = 250 * time.Millisecond, time.Minute
	// lookEvery bounds the pause between two looks at the pipe, and reportEvery that between two reports to a slow reader's subscription.
	lookEvery, reportEvery = 10 * time.Millisecond, time.Second
	// socketPause lets a read of a socket return: one that is still under way would take the next byte too.
	socketPause = 20 * time.Millisecond
)

// pipeWriter writes records to a pipe, a FIFO or a socket, and finds out which of them the reader has used.
//
// A reader takes whole buffers, and may end with most of one unused. So bytes count as used only once it has come
// back for later ones. The last byte of each write is kept until all before it are taken, which leaves just the
// last record in doubt. That is used when the next write is read, or else if the reader stays for a while.
type pipeWriter struct {
	file     *os.File
	fd       int
	isSocket bool
	// After interrupted no further record is begun, and after abandoned nothing is waited for.
	interrupted, abandoned context.Context

	// These count bytes: the reader has taken some of those written, and has come back after some of those taken.
	written, taken, outlived int64
	// ends has the end of each record that is not reported as used.
	ends       []int64
	reportedAt time.Time

	// The reader took inHand records at takenAt, and has left more waiting since waitingSince.
	inHand                int
	takenAt, waitingSince time.Time
	// pace is the longest that it was seen to need for a record.
	pace time.Duration
}

// write returns once the reader has taken data, in which records end at ends.
func (p *pipeWriter) write(data []byte, ends []int, used func(int) error) error {
	start := p.written
	for _, end := range ends {
		p.ends = append(p.ends, start+int64(end))
	}
	p.waitingSince, p.reportedAt = time.Now(), time.Now()
	err := p.send(data, start, used)
	if err == nil {
		err = p.awaitTaken(p.abandoned, used)
	}
	if reportErr := p.report(used); reportErr != nil {
		return reportErr
	}
	return err
}

// send writes only what the pipe has room for. A write that blocked would hide how much has been read.
func (p *pipeWriter) send(data []byte, start int64, used func(int) error) error {
	for end := start + int64(len(data)); p.written < end; {
		whole := p.recordsWithin(p.written)
		if p.interrupted.Err() != nil && (p.written == start || whole > 0 && p.ends[whole-1] == p.written) {
			p.ends = p.ends[:whole]
			return nil
		}
		upTo := min(p.written+atomicWrite, end-1)
		if fitting := p.recordsWithin(upTo); fitting > whole {
			upTo = p.ends[fitting-1] // An interrupt should leave no half record.
		}
		if p.written == end-1 {
			upTo = end
			if err := p.awaitTaken(p.interrupted, used); err != nil && p.interrupted.Err() == nil {
				return err
			}
		}
		hasRoom, err := p.poll(lookEvery)
		if err == nil && hasRoom {
			var count int
			count, err = p.file.Write(data[p.written-start : upTo-start])
			p.written += int64(count)
		}
		if err == nil && !p.isSocket {
			err = p.look(used)
		}
		if err != nil {
			return explainWrite(err)
		}
		if err := p.abandoned.Err(); err != nil {
			return err
		}
	}
	return nil
}

func (p *pipeWriter) awaitTaken(ctx context.Context, used func(int) error) error {
	err := p.watch(ctx, used, func() bool { return p.taken == p.written })
	if p.isSocket && err == nil {
		time.Sleep(socketPause)
	}
	return err
}

// settle takes the last record for used if the reader is still there after the time that it should need for it.
// A pipe does not tell a reader that works from one that waits for the end, nor how either exits.
func (p *pipeWriter) settle(used func(int) error) error {
	if len(p.ends) != 1 || p.taken < p.ends[0] {
		return nil // Only after an interrupt, which leaves the rest to come again.
	}
	until := p.takenAt.Add(min(max(2*p.pace, shortestOutliving), longestOutliving))
	if err := p.watch(p.abandoned, used, func() bool { return time.Now().After(until) }); err != nil {
		return err
	}
	p.outlived, p.pace = p.taken, 0
	return p.report(used)
}

// watch looks at the pipe, at least once, until isDone.
func (p *pipeWriter) watch(ctx context.Context, used func(int) error, isDone func() bool) error {
	for pauses := (gax.Backoff{Initial: 50 * time.Microsecond, Max: lookEvery}); ; time.Sleep(pauses.Pause()) {
		if err := p.look(used); err != nil || isDone() {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
}

// look notes how far the reader has come, and fails if it has gone.
func (p *pipeWriter) look(used func(int) error) error {
	unread, err := unreadBytes(p.fd, p.isSocket)
	if err != nil {
		return fmt.Errorf("cannot tell how much of the output has been read; use --file: %w", err)
	}
	_, err = p.poll(0)
	if err != nil && (p.isSocket || !closedPipeKeepsBytes) {
		return err
	}
	switch taken, now := p.written-int64(unread), time.Now(); {
	case p.isSocket && unread > 0: // A socket counts its own overhead too, so only zero is exact.
	case taken > p.taken:
		p.inHand = p.recordsWithin(taken) - p.recordsWithin(p.taken)
		p.outlived, p.taken, p.takenAt, p.waitingSince = p.taken, taken, now, now
	case unread > 0 && p.inHand > 0:
		p.pace = max(p.pace, now.Sub(p.waitingSince)/time.Duration(p.inHand))
	}
	if err != nil || time.Since(p.reportedAt) < reportEvery {
		return err
	}
	return p.report(used)
}

// poll waits for room for an atomic write, and fails if the reader has gone.
func (p *pipeWriter) poll(wait time.Duration) (hasRoom bool, err error) {
	asked := []unix.PollFd{{Fd: int32(p.fd), Events: unix.POLLOUT}}
	if _, err := unix.Poll(asked, int(wait.Milliseconds())); errors.Is(err, unix.EINTR) {
		return p.poll(wait)
	} else if err != nil {
		return false, err
	}
	if asked[0].Revents&(unix.POLLERR|unix.POLLHUP) != 0 {
		return false, errClosedOutput
	}
	return asked[0].Revents != 0, nil
}

func (p *pipeWriter) report(used func(int) error) error {
	count := p.recordsWithin(p.outlived)
	if p.reportedAt = time.Now(); count == 0 {
		return nil
	}
	p.ends = p.ends[count:]
	return used(count)
}

// recordsWithin counts the unreported records that end within the first bytes of the output.
func (p *pipeWriter) recordsWithin(bytes int64) int {
	count, _ := slices.BinarySearch(p.ends, bytes+1)
	return count
}
