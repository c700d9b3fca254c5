//go:build java

package e2e_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/testkit/proctest"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func pulsarTokens(t *testing.T, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "../../scripts/real-pulsar", append([]string{"tokens"}, args...)...)
	command.Stderr = t.Output()
	output, err := command.Output()
	require.NoError(t, err, "pulsar tokens %v", args)
	return strings.TrimSpace(string(output))
}

// TestJavaTokens has Pulsar's own tool make the keys and the tokens, and pulsar-admin show them.
func TestJavaTokens(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	raw, encoded, private, public := filepath.Join(dir, "raw"), filepath.Join(dir, "base64"), filepath.Join(dir, "private"), filepath.Join(dir, "public")
	pulsarTokens(t, "create-secret-key", "--output", raw)
	pulsarTokens(t, "create-secret-key", "--output", encoded, "--base64")
	pulsarTokens(t, "create-key-pair", "--output-private-key", private, "--output-public-key", public)
	inline, err := os.ReadFile(encoded)
	require.NoError(t, err)

	srv := pulsubtest.Start(t, func(o *server.Options) {
		o.Auth.SecretFile, o.Auth.PublicKeyFile, o.Auth.SuperuserRoles = raw, public, []string{"admin"}
	})
	withBase64 := srv.Replica(func(o *server.Options) { o.Auth.SecretFile = encoded })
	admin := pulsarTokens(t, "create", "--subject", "admin", "--secret-key", "file://"+raw, "--expiry-time", "1d")
	app := pulsarTokens(t, "create", "--subject", "app", "--private-key", "file://"+private)
	for _, key := range []string{"file://" + encoded, "data:;base64," + string(inline)} {
		header := "Bearer " + pulsarTokens(t, "create", "--subject", "admin", "--secret-key", key)
		withBase64.WithHeader("Authorization", header).Expect(http.StatusOK, http.MethodGet, "/admin/v2/tenants", nil)
		srv.WithHeader("Authorization", header).Expect(http.StatusUnauthorized, http.MethodGet, "/admin/v2/tenants", nil)
	}

	own, err := exec.CommandContext(t.Context(), proctest.Binary(t), "token", "create", "--role", "ours", "--private-key-file", private).Output()
	require.NoError(t, err)
	require.Contains(t, pulsarTokens(t, "validate", "--public-key", "file://"+public, strings.TrimSpace(string(own))), "sub=ours")

	const topic = "persistent://public/default/orders"
	cli := adminCLI{t: t, adminTarget: adminTarget{url: srv.URL}}
	as := func(token string) string {
		return "--auth-plugin org.apache.pulsar.client.impl.auth.AuthenticationToken --auth-params token:" + token
	}
	cli.refuses("Authentication required", "tenants list")
	cli.run(as(admin), "topics create-partitioned-topic --partitions 2", topic)
	cli.refuses("Unauthorized to validateTopicOperation", as(app), "topics partitioned-stats", topic)
	cli.run(as(admin), "namespaces grant-permission public/default --role app --actions consume")
	require.Contains(t, cli.run(as(app), "topics partitioned-stats", topic), `"partitions" : 2`)
	cli.refuses("Unauthorized to validateNamespaceOperation", as(app), "topics delete-partitioned-topic", topic)
}
