package cli

import "golang.org/x/sys/unix"

const (
	// atomicWrite is PIPE_BUF: that much fits in a pipe that has room at all.
	atomicWrite = 4096
	// closedPipeKeepsBytes tells that unreadBytes is still right after the reader has gone.
	closedPipeKeepsBytes = true
)

// unreadBytes is how much of what was written to fd nobody has read.
func unreadBytes(fd int, isSocket bool) (int, error) {
	var request uint = unix.TIOCINQ
	if isSocket {
		request = unix.SIOCOUTQ
	}
	count, err := unix.IoctlGetUint32(fd, request)
	return int(count), err
}
