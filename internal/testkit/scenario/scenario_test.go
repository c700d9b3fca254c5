package scenario

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

const recordedScenarios = "../../../testdata/conformance"

// startEcho serves a counter at /count, and elsewhere describes the request.
func startEcho(t *testing.T) string {
	var count atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", jsonType)
		w.Header()["X-Odd-CASE"] = []string{"caf\xe9"}
		if r.URL.Path == "/count" {
			_, _ = io.WriteString(w, strconv.FormatInt(count.Add(1), 10))
			return
		}
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, show(map[string]string{
			"uri": r.RequestURI, "type": r.Header.Get("Content-Type"), "body": string(body),
		}))
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func writeScenario(t *testing.T, text string) string {
	file := filepath.Join(t.TempDir(), "test"+extension)
	require.NoError(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

func TestRequestsAreSentAsWritten(t *testing.T) {
	Run(t, startEcho(t), Options{Cluster: "west"}, writeScenario(t, `
		# A comment.
		set P /{cluster}//a%2fb+c/
		PUT {P} 4 5
		  want 200 {"uri":"/west//a%2fb+c/","type":"application/json","body":"4 5"}
		  header X-Odd-CASE café
		  header X-Odd-Case <absent>
		POST /{tenant}
		  type none
		  pulsar 415
		  pulsub 200 {"uri":"/t...","type":"",...}
		GET /count
		  want 200 "<int:first>"
		GET /count
		  poll
		  want 200 4
		now start
		sleep 0.001
		GET /{first}/{start}
		  want 200 {"uri":"/1/<int:time>",...}
		GET /{time}
		  want 200 {"uri":"/{start}",...}`))
}

func TestFailuresNameTheLineAndTheCause(t *testing.T) {
	url := startEcho(t)
	for text, want := range map[string]string{
		"GET /\nwant 200 {...}\nGET /\nwant 404": ":3: GET /\nexpected 404",
		"GET /\npulsar 415\npulsub 200 {...}":    "status: expected 415, got 200",
		"GET /\npulsub 200 {...}":                ":1: nothing is expected of pulsar",
		"GET /{unknown}\nwant 200":               ":1: the variable {unknown} was never set",
		"GET /\nwant 200\nwant 204":              `:3: unexpected "want"`,
		"set a b\nwant 200":                      `:2: unexpected "want"`,
		"sleep long\nGET /\nwant 200":            ":1: sleep takes seconds",
		"# Only a comment.":                      "has no requests",
	} {
		require.ErrorContains(t, Play(t.Context(), url, Options{Pulsar: true}, writeScenario(t, text)), want)
	}
}

func TestRecordingFillsInWhatIsMissing(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		w.WriteHeader(status)
		body, _ := io.ReadAll(r.Body)
		_, _ = w.Write(body)
	}))
	defer server.Close()
	// The lines with a + are to be recorded.
	const whole = `PUT /200 ["{tenant}/{cluster}"]
+  want 200 ["{tenant}/{cluster}"]
PUT /200
+  want 2xx
PUT /200 one{newline}two
  type text/plain
+  want 200 text one...
PUT /404 {"reason":"No such topic"}
+  pulsar 404 No such topic
  pulsub 400 ...
PUT /500 {"reason":"NullPointerException"}
+  pulsar 500
+  pulsub 4xx ...
PUT /204
  want 2xx
`
	file := writeScenario(t, regexp.MustCompile(`\+.*\n`).ReplaceAllString(whole, ""))
	require.NoError(t, Play(t.Context(), server.URL, Options{Record: true}, file))
	recorded, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, strings.ReplaceAll(whole, "+", ""), string(recorded))
	require.NoError(t, Play(t.Context(), server.URL, Options{Pulsar: true}, file))
}

func TestAFolderWithoutScenariosIsAnError(t *testing.T) {
	_, err := Find(t.TempDir())
	require.ErrorContains(t, err, "no scenarios in")
}

func TestRecordedScenariosHaveBothSides(t *testing.T) {
	files, err := Find(recordedScenarios)
	require.NoError(t, err)
	for _, file := range files {
		steps, err := load(file)
		require.NoError(t, err)
		for _, s := range steps {
			complete := s.has("want") || s.has("pulsar") && s.has("pulsub")
			require.Equal(t, s.isRequest(), complete, "%s:%d", file, s.line)
		}
	}
}

func TestRecordedScenariosHoldOnPulsar(t *testing.T) {
	url := os.Getenv("PULSUB_TEST_PULSAR_URL")
	if url == "" {
		t.Skip("set PULSUB_TEST_PULSAR_URL to a broker from scripts/real-pulsar")
	}
	Run(t, url, Options{Pulsar: true}, recordedScenarios)
}
