package google_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
)

// link is a path to the test's Postgres that can break.
type link struct {
	url string
	// cutAfterCommit drops the reply to the next committed INSERT, and takes the link down.
	cutAfterCommit atomic.Bool
	// down refuses new connections.
	down atomic.Bool
}

func newLink(t *testing.T, url string) *link {
	config, err := pgconn.ParseConfig(url)
	require.NoError(t, err)
	network, address := pgconn.NetworkAddress(config.Host, config.Port)
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	l := &link{url: fmt.Sprintf("postgres://%s:%s@%s/%s?sslmode=disable", config.User, config.Password, listener.Addr(), config.Database)}

	var copies sync.WaitGroup
	t.Cleanup(func() {
		require.NoError(t, listener.Close())
		copies.Wait()
	})
	copies.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			copies.Go(func() {
				defer func() { _ = client.Close() }()
				if l.down.Load() {
					return
				}
				server, err := new(net.Dialer).DialContext(t.Context(), network, address)
				if err != nil {
					return
				}
				copies.Go(func() {
					_, _ = io.Copy(server, client)
					_ = server.Close()
				})
				l.forwardReplies(client, server)
			})
		}
	})
	return l
}

func (l *link) forwardReplies(client, server net.Conn) {
	// Postgres sends an INSERT's tag together with ReadyForQuery, which follows the commit.
	committed := []byte("INSERT 0 1\x00Z")
	buffer := make([]byte, 64<<10)
	for {
		n, err := server.Read(buffer)
		if bytes.Contains(buffer[:n], committed) && l.cutAfterCommit.Swap(false) {
			l.down.Store(true)
			return
		}
		if _, writeErr := client.Write(buffer[:n]); err != nil || writeErr != nil {
			return
		}
	}
}
