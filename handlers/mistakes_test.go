package handlers_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestAMisspeltKeyDoesNotPassInSilence(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	topic := srv.CreateTopic("orders", 0)

	t.Run("in a policy", func(t *testing.T) {
		const set = `{"retentionTimeInMinutes":60,"retentionSizeInMB":10}`
		require.Empty(t, srv.Expect(http.StatusNoContent, http.MethodPost, topic+"/retention", set).Header.Get("Warning"))
		require.Contains(t, srv.Expect(http.StatusBadRequest, http.MethodPost, topic+"/retention", `{"retentionTime":120}`).Reason(), "retentionTime")
		require.JSONEq(t, set, srv.Expect(http.StatusOK, http.MethodGet, topic+"/retention", nil).Body)
		partly := srv.Expect(http.StatusNoContent, http.MethodPost, topic+"/retention", `{"retentionTimeInMinutes":5,"retentionSizeInMB":1,"x":1}`)
		require.Contains(t, partly.Header.Get("Warning"), "ignored")
	})
	t.Run("in a starting position", func(t *testing.T) {
		require.Contains(t, srv.Expect(http.StatusBadRequest, http.MethodPut, topic+"/subscription/s", `{"messageId":"earliest"}`).Reason(), "ledgerId")
		srv.Expect(http.StatusBadRequest, http.MethodPut, topic+"/subscription/s?initialPosition=Earliest", nil)
		srv.Expect(http.StatusNoContent, http.MethodPut, topic+"/subscription/s", `{}`)
	})
	t.Run("in a message", func(t *testing.T) {
		publish := func(status int, message string) pulsubtest.Reply {
			return srv.Expect(status, http.MethodPost, topic+"/messages", `{"messages":[`+message+`]}`)
		}
		require.Empty(t, publish(http.StatusOK, `{"payload":"a","disableReplication":true}`).Header.Get("Warning"))
		require.Contains(t, publish(http.StatusOK, `{"payload":"a"}, {"propertes":{},"payload":"b"}`).Header.Get("Warning"), "ignored")
		require.Contains(t, publish(http.StatusBadRequest, `{"x":1,"payload":"a","properties":5}`).Reason(), "properties")
	})
	t.Run("in a worker's message", func(t *testing.T) {
		const worker = "/pulsub/v1/workers/public/in"
		srv.Expect(http.StatusNoContent, http.MethodPut, worker, `{"kind":"publish","topic":"persistent://public/default/orders"}`)
		refused := srv.Expect(http.StatusBadRequest, http.MethodPost, worker+"/messages", `{"messages":[{"payload":"a","attributes":{"k":"v"}}]}`)
		require.Contains(t, refused.Reason(), "properties")
	})
}
