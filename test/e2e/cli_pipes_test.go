package e2e_test

import (
	"bufio"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func (s userShell) backlog() int { return int(s.Stats(s.topic).Subscriptions["sub"].MsgBacklog) }

func TestCLIAcknowledgesNothingThatHeadDidNotPrint(t *testing.T) {
	s := newUserShell(t)
	s.run("seq 5000 | pulsub produce --topic $T")
	for _, script := range []string{
		consumeOrders + "| head -n 3",
		consumeOrders + "--limit 10 --acknowledge immediate | head -n 3",
		"mkfifo fifo; head -n 3 fifo & " + consumeOrders + "--file fifo",
	} {
		printed, _ := s.exits(141, script)
		require.Len(t, strings.Fields(printed), 3, script)
	}
	require.GreaterOrEqual(t, s.backlog(), 5000-9)

	before := s.backlog()
	s.exits(141, consumeOrders+"| head -n 3000")
	require.GreaterOrEqual(t, s.backlog(), before-3000)
	require.Less(t, s.backlog(), before-1000, "what head came back after is acknowledged")
}

func TestCLIAcknowledgesNothingThatAFailingScriptHeld(t *testing.T) {
	for name, c := range map[string]struct {
		reader string
		left   int
	}{
		"a whole buffer":  {"dd bs=64k count=1 2>/dev/null; sleep 2", 3},
		"its second line": {"read a; read b; sleep 2", 2},
		"its last line":   {"read a; sleep 2; read b; read c; sleep 1", 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newUserShell(t)
			s.Publish(s.topic, "a", "b", "c")
			s.fails(9, consumeOrders+"--limit 3 | { "+c.reader+"; exit 9; }", "")
			require.GreaterOrEqual(t, s.backlog(), c.left)
		})
	}
}

func TestCLIAcknowledgesNothingThatTheReaderOfASocketDropped(t *testing.T) {
	s := newUserShell(t)
	s.Publish(s.topic, "a", "b", "c")
	for _, c := range []struct{ lines, code, left int }{{1, 141, 3}, {4, 0, 0}} {
		pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
		require.NoError(t, err)
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
		reader, writer := os.NewFile(uintptr(pair[0]), "reader"), os.NewFile(uintptr(pair[1]), "writer")
		command := s.command("exec " + consumeOrders + "--limit 3")
		command.Stdout = writer
		require.NoError(t, command.Start())
		require.NoError(t, writer.Close())
		for lines, count := bufio.NewScanner(reader), 0; count < c.lines && lines.Scan(); {
			count++
		}
		require.NoError(t, reader.Close())
		_ = command.Wait()
		require.Equal(t, c.code, command.ProcessState.ExitCode())
		require.GreaterOrEqual(t, s.backlog(), c.left)
	}
	require.Zero(t, s.backlog())
}

func TestCLIAcknowledgesAllThatAPipelineReadToItsEnd(t *testing.T) {
	s := newUserShell(t)
	s.run("seq 3002 | pulsub produce --topic $T")
	require.Equal(t, "1500", strings.TrimSpace(s.run(consumeOrders+"--limit 1500 | cat | wc -l")))
	s.run(consumeOrders + "--limit 1500 | pulsub produce --topic $T-copy")
	require.Equal(t, "3001\n", s.run(`echo "$(`+consumeOrders+`--limit 1)"`))
	require.Equal(t, "3002\n", s.run(consumeOrders+"--timeout 1 | cat"))
	require.Zero(t, s.backlog())
}

func TestCLIKeepsMessagesLeasedForASlowReader(t *testing.T) {
	s := newUserShell(t)
	s.Publish(s.topic, "a", "b", "c")
	require.Equal(t, "a\nb\nc\n", s.run(consumeOrders+"--message-deadline 3 --timeout 1 | { sleep 5; cat; }"))
	require.Zero(t, s.backlog())
}

func TestCLIPipesAllOfASubscriptionThatLendsOneAtATime(t *testing.T) {
	s := newUserShell(t)
	s.Expect(http.StatusNoContent, http.MethodPost, s.topic+"/maxUnackedMessagesOnSubscription", "1")
	payloads := pulsubtest.Numbered("m", 4)
	s.Publish(s.topic, payloads...)
	require.Equal(t, asLines(payloads), s.run(consumeOrders+"--timeout 2 | cat"))
	require.Zero(t, s.backlog())
}

func TestCLIStopsAtAPayloadThatIsNoLine(t *testing.T) {
	s := newUserShell(t)
	s.Publish(s.topic, "a", "two\nlines", "c")
	s.fails(1, consumeOrders+"--limit 3 --file out", "--format jsonl")
	require.Equal(t, "a\n", s.read("out"))
	s.fails(1, consumeOrders+"--limit 2 | cat", "--format jsonl")
	require.Contains(t, s.run(consumeOrders+"--format jsonl --timeout 1"), `"two\nlines"`)
	require.Zero(t, s.backlog())
}

func TestCLIWritesAnyPayloadAsRawAndJoinsNoneToACutLine(t *testing.T) {
	s := newUserShell(t)
	s.Publish(s.topic, "{\n}\n", "")
	s.write("out", "cut")
	s.run(consumeOrders + "--format raw --limit 2 >> out")
	require.Equal(t, "cut\n{\n}\n\n\n", s.read("out"))
	require.Zero(t, s.backlog())
	s.fails(2, "pulsub produce --topic $T --format raw --file out", "use lines or jsonl")
}

func TestCLIAppendsAfterTheLastWholeRecord(t *testing.T) {
	s := newUserShell(t)
	s.Publish(s.topic, "second")
	s.write("out", "first\nsec")
	s.fails(0, consumeOrders+"--limit 1 --file out", "3 bytes are moved to")
	require.Equal(t, "first\nsecond\nsec", s.run("cat out out.cut-*"))
}
