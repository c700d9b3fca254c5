package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/control/client"
)

func TestApplyReportsAWorkerThatFailedAndGoesOn(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPut:
			w.WriteHeader(http.StatusNoContent)
		case strings.HasSuffix(r.URL.Path, "/bad"):
			_, _ = fmt.Fprint(w, `{"status":{"state":"failed","lastError":"no such topic"}}`)
		default:
			_, _ = fmt.Fprint(w, `{"status":{"state":"running"}}`)
		}
	}))
	defer server.Close()
	remote := client.New(server.URL)
	defer remote.Close()
	file := filepath.Join(t.TempDir(), "workers.json")
	require.NoError(t, os.WriteFile(file, []byte(`[{"name":"bad","kind":"publish"},{"name":"good","kind":"publish"}]`), 0o600))

	var output strings.Builder
	err := Workers{Server: remote, Tenant: "public", Output: &output}.Apply(t.Context(), []string{file}, nil, "")
	require.EqualError(t, err, "public/bad was applied, but its state is failed: no such topic")
	require.Equal(t, "public/good applied\n", output.String())
}
