//go:build faults

package e2e_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/proctest"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// stall sends the start of something, and no more.
func stall(t *testing.T, p *proctest.Process, start string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(p.URL, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = io.WriteString(conn, start)
	require.NoError(t, err)
	return conn
}

// untilClosed gives all that the server sends before it ends a connection.
func untilClosed(t *testing.T, conn net.Conn) []byte {
	t.Helper()
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(time.Minute+pulsubtest.Patience)))
	sent, err := io.ReadAll(conn)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded, "the connection is still open, after %q", sent)
	return sent
}

func TestFaultsClientsThatStallAreCutOff(t *testing.T) {
	p := proctest.Start(t)
	c := pulsubtest.NewClient(t, p.URL)
	topic := c.CreateTopic("orders", 0)
	const publish = `{"messages":[{"payload":"never"}]}`
	inHeaders := stall(t, p, "GET "+topic+"/stats HTTP/1.1\r\n")
	inBody := stall(t, p, headOf("POST", topic+"/messages", fmt.Sprint("Content-Length: ", len(publish)+1))+publish)
	inUnreadBody := stall(t, p, headOf("GET", "/admin/v2/brokers/version", "Content-Length: 10"))
	inFrame := stall(t, p, socketHead)
	upgrade, err := http.ReadResponse(bufio.NewReader(inFrame), nil)
	require.NoError(t, err)
	require.NoError(t, upgrade.Body.Close())
	require.Equal(t, http.StatusSwitchingProtocols, upgrade.StatusCode)
	_, err = inFrame.Write(append(largeFrameHead(), bytes.Repeat([]byte(" "), 64<<10)...))
	require.NoError(t, err)
	t.Parallel() // Their time runs while other tests do.

	require.Empty(t, untilClosed(t, inHeaders))
	untilClosed(t, inFrame)
	untilClosed(t, inUnreadBody)
	require.Regexp(t, `(?s)^HTTP/1.1 503 .*Retry-After: .*did not arrive within the limit of 1m0s`, string(untilClosed(t, inBody)))
	require.Zero(t, c.Stats(topic).MsgInCounter)
}
