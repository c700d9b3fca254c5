//go:build spark

package e2e_test

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// fileQuery copies a topic of two partitions into the file sink, through a gate.
type fileQuery struct {
	t          *testing.T
	srv        sparkServer
	gate       *rangeGate
	name, path string
	folder     string
	// options are more names and values for the source.
	options, sent []string
}

func newFileQuery(t *testing.T, srv sparkServer, address, namespace, topic string) *fileQuery {
	q := &fileQuery{t: t, srv: srv, gate: startRangeGate(t, address), folder: t.TempDir()}
	q.name, q.path = srv.topic(namespace, topic, 2)
	return q
}

// start has frames so small that a range which the gate stops has given some rows already.
func (q *fileQuery) start(spark *sparkSession) {
	options := withOptions(sparkSource(q.gate.URL, q.name, "pulsub.maxMessagesInFlight", "10"), q.options...)
	spark.call(q.t, "to_files", sparkArgs{"name": "files", "options": options, "folder": q.folder}, nil)
}

func (q *fileQuery) publish() {
	more := pulsubtest.Numbered(fmt.Sprintf("some text of the round from %d on: ", len(q.sent)), 400)
	q.srv.Publish(q.path, more...)
	q.sent = append(q.sent, more...)
}

func (q *fileQuery) requireAllOnce(spark *sparkSession) {
	q.t.Helper()
	spark.on(q.t, "files", "catch_up")
	spark.requireFiles(q.t, q.folder, q.sent)
	q.srv.awaitNoBacklog(q.t, q.path)
}

func (q *fileQuery) owner() string {
	var found struct{ HTTPURL string }
	q.srv.JSON(http.MethodGet, "/lookup/v2/topic/persistent"+strings.TrimPrefix(q.path, "/admin/v2/persistent")+"-partition-0", nil, &found)
	return found.HTTPURL
}

// batches counts the files in one of the checkpoint's logs.
func (q *fileQuery) batches(log string) int {
	files, err := filepath.Glob(q.folder + "/checkpoint/" + log + "/[0-9]*")
	require.NoError(q.t, err)
	return len(files)
}

// Spark on one machine never repeats a task, so the query lives only if the task itself resumes.
func sparkServerKilled(t *testing.T, spark *sparkSession, srv sparkServer, namespace string) {
	q := newFileQuery(t, srv, srv.URL, namespace, "outage")
	q.start(spark)
	q.gate.midRange(t, q.publish, srv.Kill)
	srv.Restart()
	srv.CloseIdleConnections()
	q.requireAllOnce(spark)

	srv.Expect(http.StatusNoContent, http.MethodPost, q.path+"/partitions", 3)
	q.publish()
	require.Positive(t, srv.Stats(q.path+"-partition-2").MsgInCounter)
	q.requireAllOnce(spark)
	spark.on(t, "files", "stop")
}

// The query reads through a replica that passes it on, until the owner stops in the middle of a range.
func sparkOtherReplica(t *testing.T, spark *sparkSession, _ sparkServer, _ string) {
	owner := pulsubtest.Start(t, pulsubtest.Authenticated(t))
	other := owner.Replica()
	q := newFileQuery(t, sparkServer{Client: owner.As(pulsubtest.Superuser)}, other.URL, pulsubtest.Namespace, "passed")
	q.srv.Expect(http.StatusNoContent, http.MethodPost, "/admin/v2/namespaces/public/default/permissions/job", `["consume"]`)
	q.publish()
	q.srv.Client, q.options = other.As(pulsubtest.Superuser), []string{"pulsub.token", pulsubtest.Token(t, "job")}

	q.start(spark)
	q.requireAllOnce(spark)
	require.Equal(t, owner.URL, q.owner())
	q.gate.midRange(t, q.publish, owner.Shutdown)
	q.requireAllOnce(spark)
	require.Equal(t, other.URL, q.owner())
	spark.on(t, "files", "stop")
}

func sparkMove(t *testing.T, spark *sparkSession, srv sparkServer, namespace string) {
	q := newFileQuery(t, srv, srv.URL, namespace, "moving")
	kind := func() string {
		var resources struct{ Kind string }
		srv.JSON(http.MethodGet, "/pulsub/v1/resources?topic="+url.QueryEscape(q.name), nil, &resources)
		return resources.Kind
	}
	require.Equal(t, "lite", kind())
	q.start(spark)
	q.publish()
	q.requireAllOnce(spark)

	// One range begins on Lite and ends on Pub/Sub.
	q.gate.midRange(t, q.publish, func() {
		srv.AwaitMove(srv.BeginMove(q.name).ID)
		require.Equal(t, "pubsub", kind())
	})
	q.requireAllOnce(spark)
	spark.on(t, "files", "stop")

	// That checkpoint was made on Lite.
	q.publish()
	q.start(spark)
	q.requireAllOnce(spark)
	spark.on(t, "files", "stop")
}

// sparkQueryKilled ends the session, so it comes last.
func sparkQueryKilled(t *testing.T, spark *sparkSession, srv sparkServer, namespace string) {
	q := newFileQuery(t, srv, srv.URL, namespace, "killed")
	q.publish()
	q.start(spark)
	q.requireAllOnce(spark)
	q.gate.midRange(t, q.publish, spark.kill)
	require.Equal(t, q.batches("commits")+1, q.batches("offsets"), "a batch was left half done")
	q.publish()

	spark = startSpark(t, spark.version)
	// However long that took, the killed run's claim is to stand.
	query, err := os.ReadFile(q.folder + "/checkpoint/sources/0/query")
	require.NoError(t, err)
	srv.Expect(http.StatusNoContent, http.MethodPut, "/pulsub/v1/ranges/claim?"+url.Values{
		"topic": {q.name}, "subscription": {"spark"}, "query": {string(query)}, "run": {"killed"}, "takeOver": {"true"},
	}.Encode(), nil)
	q.start(spark)
	q.requireAllOnce(spark)
}
