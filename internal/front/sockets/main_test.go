package sockets_test

import (
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/testkit/pgtest"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/testkit/sockettest"
	"github.com/pulsub/pulsub/translate"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

// replica opens sockets on the topics of public/default.
type replica struct {
	*pulsubtest.Server
	t *testing.T
}

func start(t *testing.T) replica {
	t.Parallel()
	return replica{Server: pulsubtest.Start(t), t: t}
}

func (r replica) another() replica { return replica{Server: r.Replica(), t: r.t} }

func (r replica) url(role, rest string) string {
	if role == "several" {
		return r.URL + "/ws/v3/consumer/" + rest
	}
	return r.URL + "/ws/v2/" + role + "/persistent/public/default/" + rest
}

func (r replica) dial(role, rest string) *sockettest.Socket {
	r.t.Helper()
	return sockettest.Dial(r.t, r.url(role, rest))
}

func (r replica) refusal(status int, role, rest string) string {
	r.t.Helper()
	_, handshake := sockettest.Try(r.t, r.url(role, rest), nil)
	require.Equal(r.t, status, handshake.Status, handshake.Body)
	return handshake.Body
}

func (r replica) awaitBacklog(topic, subscription string, backlog int64) {
	r.t.Helper()
	pulsubtest.Eventually(r.t, "the backlog is as expected", func() bool {
		return r.Stats(topic).Subscriptions[subscription].MsgBacklog == backlog
	})
}

func (r replica) subscriptions(topic string) (names []string) {
	r.t.Helper()
	r.JSON(http.MethodGet, topic+"/subscriptions", nil, &names)
	return names
}

func (r replica) grow(topic string, partitions int) {
	r.t.Helper()
	r.Expect(http.StatusNoContent, http.MethodPost, topic+"/partitions", partitions)
}

func idOf(t *testing.T, frame sockettest.Frame) pulsar.MessageID {
	t.Helper()
	id, err := translate.DecodeID(frame.MessageID)
	require.NoError(t, err)
	return id
}
