package cli

import "golang.org/x/sys/unix"

const (
	// atomicWrite is PIPE_BUF: that much fits in a pipe that has room at all.
	atomicWrite = 512
	// closedPipeKeepsBytes tells that unreadBytes is still right after the reader has gone.
	closedPipeKeepsBytes = false
)

// unreadBytes is how much of what was written to fd nobody has read. FIONREAD is always 0 at a pipe's writing end here.
func unreadBytes(fd int, isSocket bool) (int, error) {
	if isSocket {
		return unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_NWRITE)
	}
	var info unix.Stat_t
	err := unix.Fstat(fd, &info)
	return int(info.Size), err
}
