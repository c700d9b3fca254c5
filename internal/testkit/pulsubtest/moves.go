package pulsubtest

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/admin/move"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// Moves is the path of the moves off Lite.
const Moves = "/pulsub/v1/moves"

// UseLite has the new topics of public/default made on Lite.
func (c Client) UseLite() {
	c.t.Helper()
	c.Expect(http.StatusNoContent, http.MethodPost, "/admin/v2/tenants/public", `{"allowedClusters":["standalone","standalone-lite"]}`)
	c.Expect(http.StatusOK, http.MethodPost, "/admin/v2/namespaces/public/default/replication", `["standalone-lite"]`)
}

// BeginMove starts to move a topic, by its full or short name, to the default cluster.
func (c Client) BeginMove(name string) (status move.Status) {
	c.t.Helper()
	reply := c.Expect(http.StatusAccepted, http.MethodPost, Moves, map[string]string{"topic": name, "cluster": "standalone"})
	require.NoError(c.t, json.Unmarshal([]byte(reply.Body), &status))
	return status
}

// Move reads a move's status.
func (c Client) Move(id int64) (status move.Status) {
	c.t.Helper()
	c.JSON(http.MethodGet, fmt.Sprint(Moves, "/", id), nil, &status)
	return status
}

// AwaitMove waits for a move that must succeed.
func (c Client) AwaitMove(id int64) (status move.Status) {
	c.t.Helper()
	Eventually(c.t, "the move ends", func() bool { status = c.Move(id); return status.EndedAt != nil })
	require.Equal(c.t, store.MoveDone, status.State, status.Reason)
	return status
}

// Fetch gives the payload of the message with that id.
func (c Client) Fetch(topic, messageID string) string {
	c.t.Helper()
	id := ParseID(c.t, messageID)
	if id.Partition != pulsar.NoPartition {
		topic += fmt.Sprint("-partition-", id.Partition)
	}
	return c.Expect(http.StatusOK, http.MethodGet, fmt.Sprintf("%s/ledger/%d/entry/%d", topic, id.Ledger, id.Entry), nil).Body
}
