package peer

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/certstest"
)

func TestOnlyAReplicaOfTheInstallationIsTrusted(t *testing.T) {
	public, err := tls.LoadX509KeyPair(certstest.New(t).Issue("pulsub.example", time.Hour))
	require.NoError(t, err)
	call := func(config *tls.Config) error {
		server := httptest.NewUnstartedServer(http.NotFoundHandler())
		server.Listener, server.Config.ErrorLog = tls.NewListener(server.Listener, config), log.New(io.Discard, "", 0)
		server.Start()
		defer server.Close()
		reply, err := network.Client().Get("https://" + server.Listener.Addr().String())
		if err != nil {
			return err
		}
		return reply.Body.Close()
	}
	configOf := func(n *Network) *tls.Config {
		config, err := n.ServerTLS(func() *tls.Certificate { return &public })
		require.NoError(t, err)
		return config
	}
	require.NoError(t, call(configOf(New(network.secret))))
	for _, stranger := range []*tls.Config{configOf(New([]byte("the secret of another one, too.."))), {Certificates: []tls.Certificate{public}}} {
		failed, ok := errors.AsType[*net.OpError](call(stranger))
		require.True(t, ok)
		require.Equal(t, "dial", failed.Op)
		require.ErrorContains(t, failed, "not a replica of this installation")
	}
}
