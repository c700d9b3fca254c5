package handlers_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/workers"
	"github.com/pulsub/pulsub/internal/workers/pipe"
)

// serverLog keeps all that a replica logs, at every level.
type serverLog struct{ recorder[string] }

func (l *serverLog) Write(line []byte) (int, error) {
	l.add(string(line))
	return len(line), nil
}

func (l *serverLog) attach(o *server.Options) {
	o.Logger = slog.New(slog.NewJSONHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (l *serverLog) audited(t *testing.T) (changes []string) {
	for _, line := range l.all() {
		var entry struct {
			Msg, Role, Method, Path, Action, Topic, Subscription string
			Status                                               int
		}
		require.NoError(t, json.Unmarshal([]byte(line), &entry))
		if entry.Msg == "audit" {
			words := fmt.Sprintln(entry.Role, entry.Method, entry.Path, entry.Action, entry.Topic, entry.Subscription)
			changes = append(changes, strings.TrimSuffix(fmt.Sprint(strings.Join(strings.Fields(words), " "), " ", entry.Status), " 0"))
		}
	}
	return changes
}

func TestEachChangeIsAuditedOnceWhereItIsMade(t *testing.T) {
	var ownerLog, otherLog serverLog
	srv, admin := startAcme(t, ownerLog.attach)
	admin.Publish(acmeOrders, "first")
	other := srv.Replica(otherLog.attach)
	before := len(ownerLog.audited(t))

	other.As("writer").Publish(acmeOrders, "second")
	other.As("reader").Consume(acmeOrders+"/subscription/sub", 1)
	other.As("reader").Expect(http.StatusNoContent, http.MethodPost, acmeOrders+"/subscription/sub/skip_all", nil)
	other.As("reader").Expect(http.StatusNoContent, http.MethodPost, acmeNamespace+"/clearBacklog", nil)
	other.As("reader").Expect(http.StatusForbidden, http.MethodDelete, acmeOrders, nil)
	other.Expect(http.StatusUnauthorized, http.MethodDelete, acmeOrders, nil)
	for _, path := range []string{"/ws/v3/consumer/new?topics=acme/ns/orders", "/ws/v2/reader/persistent/acme/ns/fresh"} {
		socket, handshake := socketAs(t, other, pulsubtest.Token(t, "reader"), path)
		require.NotNil(t, socket, handshake.Body)
	}
	other.Shutdown()
	srv.Shutdown()

	require.Equal(t, []string{
		"reader POST " + acmeOrders + "/subscription/sub/skip_all 204", "reader PUT " + acmeOrders + "/subscription/new 204",
	}, ownerLog.audited(t)[before:])
	require.Equal(t, []string{
		"reader POST " + acmeNamespace + "/clearBacklog 204", "reader DELETE " + acmeOrders + " 403", "reader create topic persistent://acme/ns/fresh",
	}, otherLog.audited(t))
}

func TestSecretsReachNeitherLogsNorReplies(t *testing.T) {
	var log serverLog
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, fmt.Sprint(r.URL, r.Header), http.StatusForbidden)
	}))
	t.Cleanup(hook.Close)
	srv, admin := startAcme(t, log.attach, func(o *server.Options) {
		headers := map[string]string{"Authorization": "hunter"}
		o.Webhooks = map[string]pipe.Webhook{"refusing": {URL: hook.URL + "/hunter", Headers: headers}, "down": {URL: "http://app:hunter@127.0.0.1:1/hunter"}}
	})
	admin.Publish(acmeOrders, "first")
	other := srv.Replica(log.attach)
	root, token := other.As(pulsubtest.Superuser), pulsubtest.Token(t, "reader")

	var shown []string
	for _, given := range []string{token, token + "x", "hunter"} {
		for _, path := range []string{"/ws/v2/reader/persistent/acme/ns/orders", "/ws/v2/reader/persistent/acme/ns/orders?messageId=x", "/ws/nothing"} {
			_, handshake := socketAs(t, other, given, path)
			shown = append(shown, fmt.Sprint(handshake))
		}
		shown = append(shown, fmt.Sprint(
			root.Do(http.MethodPut, acmeOrders+"/unload?token="+given+"&access_token="+given, nil),
			other.WithHeader("Authorization", given).Do(http.MethodPut, acmeOrders, nil),
			other.WithHeader("Authorization", "Bearer "+given).Do(http.MethodPut, acmeOrders, nil)))
	}
	for _, name := range []string{"refusing", "down"} {
		root.Expect(http.StatusNoContent, http.MethodPut, acmeOrders+"/subscription/"+name, `"earliest"`)
		root.Expect(http.StatusNoContent, http.MethodPut, acmeWorkers+name, settings{"kind": "consume", "topic": ownTopic, "subscription": name, "webhook": name, "retryAttempts": 0})
		var status workers.Status
		pulsubtest.Eventually(t, "the webhook fails", func() bool { status = statusOf(root, acmeWorkers+name); return status.LastError != "" })
		shown = append(shown, status.LastError)
	}
	for _, route := range srv.API.Routes() {
		if method, target := aimAt("absent", route); method == http.MethodGet && !strings.Contains(route, ":namespace") {
			shown = append(shown, root.Do(method, target, nil).Body)
		}
	}
	other.Shutdown()
	srv.Shutdown()

	all := strings.Join(append(shown, log.all()...), "\n")
	require.Contains(t, all, "token=hidden")
	// Every token starts so, those of replicas too.
	for _, secret := range []string{"hunter", "eyJhbGci", string(pulsubtest.Secret), srv.DatabaseURL} {
		require.NotContains(t, all, secret)
	}
}

func TestOnlyAReplicaCanSpeakForAClient(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	topic := srv.CreateTopic("orders", 0)
	srv.Publish(topic, "first")
	for _, replica := range []*pulsubtest.Server{srv, srv.Replica()} {
		replica.WithHeader("X-Pulsub-Client", "192.0.2.1").Publish(topic, "more")
		replica.WithHeader("X-Pulsub-Peer", pulsubtest.Token(t, "root")).Expect(http.StatusUnauthorized, http.MethodGet, topic+"/stats", nil)
	}
	publishers := srv.Stats(topic).Publishers
	require.Len(t, publishers, 1)
	require.Equal(t, "/127.0.0.1", publishers[0].Address)
}
