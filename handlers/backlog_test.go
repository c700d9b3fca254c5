package handlers_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestBacklogSizeCountsTheBytesAfterAPosition(t *testing.T) {
	t.Parallel()
	srv, topic, _, ids := startWithBacklog(t, "a", "a", "a")
	after := func(position string) string { return srv.Expect(200, "PUT", topic+"/backlogSize", position).Body }
	all := srv.Stats(topic).StorageSize
	require.Positive(t, all)

	require.Equal(t, strconv.FormatInt(all, 10), after(`{"ledgerId":-1,"entryId":-1}`))
	require.Equal(t, strconv.FormatInt(all/3*2, 10), after(positionOf(t, ids[0])))
	require.Equal(t, "0", after(positionOf(t, ids[2])))
	require.Equal(t, "0", after(`"latest"`))
	srv.Expect(400, "PUT", topic+"/backlogSize", nil)
}

func TestAnalyzeBacklogNamesItsEnds(t *testing.T) {
	t.Parallel()
	srv, _, subscription, ids := startWithBacklog(t, "a", "b", "c")
	analyze := func() string { return srv.Expect(200, "POST", subscription+"/analyzeBacklog", nil).Body }
	srv.Expect(204, "POST", subscription+"/skip/1", nil)
	require.JSONEq(t, fmt.Sprintf(`{"entries":2,"messages":2,"filterAcceptedEntries":2,"filterAcceptedMessages":2,
		"filterRejectedEntries":0,"filterRejectedMessages":0,"filterRescheduledEntries":0,"filterRescheduledMessages":0,
		"aborted":false,"firstMessageId":"%s","lastMessageId":"%s"}`,
		pulsubtest.ParseID(t, ids[1]).Position, pulsubtest.ParseID(t, ids[2]).Position), analyze())

	srv.Expect(204, "POST", subscription+"/skip_all", nil)
	require.NotContains(t, analyze(), "MessageId")
	srv.Expect(501, "POST", subscription+"/analyzeBacklog", positionOf(t, ids[0]))
}

func TestPeersMustBeOtherClusters(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	const west = "/admin/v2/clusters/west"
	srv.Expect(404, "POST", west+"/peers", `[]`)
	srv.Expect(200, "PUT", west, `{"serviceUrl":"http://west.invalid"}`)
	srv.Expect(412, "POST", west+"/peers", `["west"]`)
	srv.Expect(412, "POST", west+"/peers", `["east"]`)
	require.Empty(t, srv.Expect(200, "GET", west+"/peers", nil).Body)

	srv.Expect(204, "POST", west+"/peers", `["standalone"]`)
	require.JSONEq(t, `["standalone"]`, srv.Expect(200, "GET", west+"/peers", nil).Body)
	require.Contains(t, srv.Expect(200, "GET", west, nil).Body, "http://west.invalid")
}
