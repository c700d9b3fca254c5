//go:build spark

package e2e_test

import (
	"encoding/json"
	"errors"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/proctest"
)

// sparkPatience is for one step of Spark's on a busy machine. The first may install PySpark.
const sparkPatience = 9 * time.Minute

// buildSparkJar also runs the jar's unit tests.
var buildSparkJar = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("mvn", "--batch-mode", "--quiet", "--global-settings", "../../testdata/java/settings.xml", //nolint:noctx // Tests share it.
		"--file", "../../spark", "package").CombinedOutput()
})

type (
	sparkArgs    = map[string]any
	sparkOptions = map[string]string
)

// sparkSession is testdata/spark/driver and its JVM.
type sparkSession struct {
	calls   *json.Encoder
	pipe    *os.File
	answers *json.Decoder
	log     string
	version string
	killed  bool
	// kill sends SIGKILL to both.
	kill func()
}

func startSpark(t *testing.T, version string) *sparkSession {
	t.Helper()
	output, err := buildSparkJar()
	require.NoError(t, err, "%s", output)
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	dir := t.TempDir()
	logFile, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	answers, toAnswers, err := os.Pipe()
	require.NoError(t, err)

	command := exec.CommandContext(t.Context(), root+"/spark/with-spark", version, root+"/testdata/spark/driver")
	// The quick compiler alone halves the time of runs as short as these.
	command.Env = proctest.Environ("JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Djava.io.tmpdir="+dir, "TMPDIR="+dir)
	command.Dir, command.Stdout, command.Stderr, command.ExtraFiles = dir, logFile, logFile, []*os.File{toAnswers}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	calls, err := command.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	require.NoError(t, errors.Join(toAnswers.Close(), logFile.Close()))

	s := &sparkSession{calls: json.NewEncoder(calls), pipe: answers, answers: json.NewDecoder(answers), log: logFile.Name(), version: version}
	s.kill = sync.OnceFunc(func() {
		s.killed = true
		_, _, _ = command.Cancel(), command.Wait(), answers.Close()
	})
	t.Cleanup(func() {
		if s.kill(); t.Failed() {
			printed := s.printed(t)
			t.Logf("Spark %s printed:\n%s", version, printed[max(0, len(printed)-16<<10):])
		}
	})
	var running string
	s.call(t, "version", nil, &running)
	require.True(t, strings.HasPrefix(running, version+"."), running)
	return s
}

func (s *sparkSession) printed(t *testing.T) string {
	t.Helper()
	printed, err := os.ReadFile(s.log)
	require.NoError(t, err)
	return string(printed)
}

// try gives the text of the exception, or "".
func (s *sparkSession) try(t *testing.T, method string, args sparkArgs, result any) string {
	t.Helper()
	if args == nil {
		args = sparkArgs{}
	}
	require.NoError(t, s.calls.Encode(sparkArgs{"call": method, "args": args}))
	require.NoError(t, s.pipe.SetReadDeadline(time.Now().Add(sparkPatience)))
	answer := struct {
		Result any
		Error  string
	}{Result: result}
	require.NoError(t, s.answers.Decode(&answer), method)
	return answer.Error
}

func (s *sparkSession) call(t *testing.T, method string, args sparkArgs, result any) {
	t.Helper()
	require.Empty(t, s.try(t, method, args, result), method)
}

// on calls a method that takes only a query's name.
func (s *sparkSession) on(t *testing.T, query string, methods ...string) {
	t.Helper()
	for _, method := range methods {
		s.call(t, method, sparkArgs{"name": query}, nil)
	}
}

// stopQueries keeps a case that has failed from taking the cores of the next.
func (s *sparkSession) stopQueries(t *testing.T) {
	t.Helper()
	if !s.killed {
		s.call(t, "stop_all", nil, nil)
	}
}

// requireFiles holds what the file sink has committed against what was sent: each message exactly once.
func (s *sparkSession) requireFiles(t *testing.T, folder string, sent []string) {
	t.Helper()
	var stored []string
	s.call(t, "files", sparkArgs{"folder": folder}, &stored)
	require.ElementsMatch(t, sent, stored)
}

func sparkSink(server, topic string, more ...string) sparkOptions {
	return withOptions(sparkOptions{"pulsub.url": server, "pulsub.topic": topic}, more...)
}

func sparkSource(server, topic string, more ...string) sparkOptions {
	return withOptions(sparkSink(server, topic, "pulsub.subscription", "spark"), more...)
}

func withOptions(options sparkOptions, namesAndValues ...string) sparkOptions {
	options = maps.Clone(options)
	for i := 0; i < len(namesAndValues); i += 2 {
		options[namesAndValues[i]] = namesAndValues[i+1]
	}
	return options
}

// rangeGate is a proxy that can stop a batch in the middle of a range, so that a kill lands there.
type rangeGate struct {
	URL   string
	armed atomic.Pointer[gateHold]
}

type gateHold struct {
	// reached is closed when a range has stopped, and cut breaks its connection.
	reached, cut chan struct{}
}

// gateBytes is some frames' worth, and well short of a range.
const gateBytes = 2000

func startRangeGate(t *testing.T, server string) *rangeGate {
	t.Helper()
	target, err := url.Parse(server)
	require.NoError(t, err)
	gate, proxy := &rangeGate{}, httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog, proxy.FlushInterval = log.New(io.Discard, "", 0), -1
	proxy.ModifyResponse = func(reply *http.Response) error {
		if strings.HasSuffix(reply.Request.URL.Path, "/ranges/messages") {
			reply.Body = &gatedBody{ReadCloser: reply.Body, gate: gate, done: t.Context().Done()}
		}
		return nil
	}
	listening := httptest.NewServer(proxy)
	t.Cleanup(listening.Close)
	gate.URL = listening.URL
	return gate
}

// midRange calls act while a range that begin has caused is partly delivered. The rest of it never comes.
func (g *rangeGate) midRange(t *testing.T, begin, act func()) {
	t.Helper()
	hold := &gateHold{reached: make(chan struct{}), cut: make(chan struct{})}
	g.armed.Store(hold)
	defer close(hold.cut)
	begin()
	select {
	case <-hold.reached:
		act()
	case <-time.After(sparkPatience):
		t.Fatal("Spark read no range")
	}
}

type gatedBody struct {
	io.ReadCloser
	gate   *rangeGate
	done   <-chan struct{}
	passed int
}

func (b *gatedBody) Read(into []byte) (int, error) {
	if b.passed >= gateBytes {
		if hold := b.gate.armed.Swap(nil); hold != nil {
			close(hold.reached)
			select {
			case <-hold.cut:
			case <-b.done:
			}
			return 0, io.ErrUnexpectedEOF
		}
	} else {
		into = into[:min(len(into), gateBytes)]
	}
	n, err := b.ReadCloser.Read(into)
	b.passed += n
	return n, err
}
