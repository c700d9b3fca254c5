package e2e_test

import (
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/testkit/certstest"
	"github.com/pulsub/pulsub/internal/testkit/proctest"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestTheReadyCommandKnowsTheServersOwnCertificate(t *testing.T) {
	t.Parallel()
	authority := certstest.New(t)
	certFile, keyFile := authority.Issue("*.pulsub.example", time.Hour)
	another, _ := authority.Issue("*.pulsub.example", time.Hour)
	srv := pulsubtest.Start(t, func(o *server.Options) { o.TLS.CertFile, o.TLS.KeyFile = certFile, keyFile })
	for file, isReady := range map[string]bool{certFile: true, another: false} {
		probe := exec.CommandContext(t.Context(), proctest.Binary(t), "ready", "--url", srv.URL)
		probe.Env = proctest.Environ("PULSUB_TLS_CERT_FILE=" + file)
		output, err := probe.CombinedOutput()
		require.Equal(t, isReady, err == nil, string(output))
	}
}
