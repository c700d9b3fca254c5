package e2e_test

import (
	"io"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// onTerminal gives what a script shows when its standard error is a terminal.
func (s userShell) onTerminal(script string) string {
	s.t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(s.t, err)
	defer screen.Close()
	require.NoError(s.t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	require.NoError(s.t, err)
	terminal, err := os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(s.t, err)

	command := s.command(script)
	command.Stderr = terminal
	require.NoError(s.t, command.Start())
	require.NoError(s.t, terminal.Close())
	shown, _ := io.ReadAll(screen) // A terminal ends with an error.
	require.NoError(s.t, command.Wait())
	return string(shown)
}

func TestCLIShowsProgressOnATerminal(t *testing.T) {
	s := newUserShell(t)
	require.Contains(t, s.onTerminal("seq 3 | pulsub produce --topic $T"), "3 published")
	require.Contains(t, s.onTerminal(consumeOrders+"--limit 2 --file out"), "2 written")
	require.Empty(t, s.onTerminal(consumeOrders+"--limit 1 --quiet"))
}

func TestCLIAcknowledgesNothingThatAFullDiskRefused(t *testing.T) {
	s := newUserShell(t)
	s.Publish(s.topic, "a")
	s.fails(1, consumeOrders+"> /dev/full", "no space left")
	require.Equal(t, "a\n", s.run(consumeOrders+"--limit 1"))
}
