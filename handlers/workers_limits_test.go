package handlers_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/workers"
)

func TestAWorkersReceiveEndsAtTheLimitOnUnacknowledgedMessages(t *testing.T) {
	for _, policy := range []string{"maxUnackedMessagesOnConsumer", "maxUnackedMessagesOnSubscription"} {
		t.Run(policy, func(t *testing.T) {
			w := newWorkerRig(t, false)
			w.create("orders", "a", "b", "c")
			w.Expect(http.StatusNoContent, http.MethodPost, pulsubtest.Namespace+"/orders/"+policy, "2")
			w.putConsumer(settings{"acknowledge": "transactional", "limit": 3, "timeoutSeconds": "S"})
			require.Len(t, w.receive("").Messages, 2)
		})
	}
}

func TestAWorkersLogicalMessageEndsBeforeItOutgrowsItsTarget(t *testing.T) {
	w := newWorkerRig(t, false)
	w.create("orders", "aaaaaa", "bbbbbb", "cccccc", "dddddd")
	target := w.create("copy")
	w.Expect(http.StatusNoContent, http.MethodPost, pulsubtest.Namespace+"/copy/maxMessageSize", "33")
	w.putConsumer(settings{"targetTopic": target, "logicalMessageMode": true, "logicalMessageCount": 4})
	w.awaitStatus("all are forwarded", func(s workers.Status) bool { return s.Counters.Forwarded == 4 })
	require.EqualValues(t, 2, w.Stats(pulsubtest.Namespace+"/copy").MsgInCounter)
}

func TestAWorkerCanBePutAsItWasRead(t *testing.T) {
	w := newWorkerRig(t, false)
	w.putPublisher(settings{"batchCount": 7})
	shown := w.Expect(http.StatusOK, http.MethodGet, workerPath, nil).Body
	want := w.get().Spec
	w.putPublisher(nil)
	w.Expect(http.StatusNoContent, http.MethodPut, workerPath, shown)
	require.JSONEq(t, string(want), string(w.get().Spec))
	require.Contains(t, w.Expect(http.StatusBadRequest, http.MethodPut, workerPath, `{"spec":{"kind":"publish"},"topic":"x"}`).Reason(), "topic")
}
