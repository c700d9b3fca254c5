package sockets_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/translate"
)

func after(t *testing.T, id string) string {
	return "?messageId=" + url.QueryEscape(translate.EncodeID(pulsubtest.ParseID(t, id)))
}

func TestAReaderReadsWhatNoCacheHoldsAfterARestart(t *testing.T) {
	r := start(t)
	topic := r.CreateTopic("t", 0)
	payloads := pulsubtest.Numbered("m", 300)
	ids := r.Publish(topic, payloads[:200]...)
	r.Restart()
	r.Publish(topic, payloads[200:]...)

	require.Equal(t, payloads[151:], r.dial("reader", "t"+after(t, ids[150])).Take(149))
	require.Equal(t, payloads[200:], r.dial("reader", "t"+after(t, ids[199])).Take(100), "after a ledger's last message")
	reader := r.dial("reader", "t?messageId=earliest&receiverQueueSize=7")
	require.Equal(t, payloads, reader.Take(300))
	r.Publish(topic, "live")
	require.Equal(t, []string{"live"}, reader.Take(1))
}

func TestAMessageIDIsAPlaceInItsOwnPartitionOnly(t *testing.T) {
	r := start(t)
	topic := r.CreateTopic("t", 2)
	ids := r.Publish(topic+"-partition-1", "a", "b")
	require.Contains(t, r.refusal(http.StatusBadRequest, "reader", "t"+after(t, ids[0])), "read that partition")
	require.Contains(t, r.refusal(http.StatusBadRequest, "reader", "t-partition-0"+after(t, ids[0])), "of partition 1")
	require.Contains(t, r.refusal(http.StatusBadRequest, "reader", "t?messageId=first"), "neither earliest nor latest")
	require.Equal(t, []string{"b"}, r.dial("reader", "t-partition-1"+after(t, ids[0])).Take(1))
	require.Equal(t, []string{"b"}, r.dial("reader", "t-partition-1?messageId="+ids[0]).Take(1), "the REST form")
}
