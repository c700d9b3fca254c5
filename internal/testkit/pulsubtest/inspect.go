package pulsubtest

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/stats"
)

// Numbered makes count distinct payloads that sort in the order given.
func Numbered(prefix string, count int) []string {
	payloads := make([]string, count)
	for i := range payloads {
		payloads[i] = fmt.Sprintf("%s%05d", prefix, i)
	}
	return payloads
}

// ParseID reads a message id that the server gave.
func ParseID(t testing.TB, text string) pulsar.MessageID {
	t.Helper()
	id, err := pulsar.ParseMessageID(text)
	require.NoError(t, err)
	return id
}

// Partitions reads a topic's partition count.
func (c Client) Partitions(topic string) int {
	c.t.Helper()
	var metadata stats.Metadata
	c.JSON(http.MethodGet, topic+"/partitions", nil, &metadata)
	return metadata.Partitions
}

// Internals reads the ledgers and cursors of a plain topic or of one partition.
func (c Client) Internals(topic string) (internal stats.Internal) {
	c.t.Helper()
	c.JSON(http.MethodGet, topic+"/internalStats", nil, &internal)
	return internal
}

// PartitionResources are the Google paths behind one partition.
type PartitionResources struct {
	Topic         string
	Subscriptions map[string]string
}

// Resources asks what is behind a topic's name, full or short.
func (c Client) Resources(name string) []PartitionResources {
	c.t.Helper()
	var reply struct{ Partitions []PartitionResources }
	c.JSON(http.MethodGet, "/pulsub/v1/resources?topic="+url.QueryEscape(name), nil, &reply)
	return reply.Partitions
}

// Go sends a request in the background, and returns a function that waits for the reply.
func (c Client) Go(method, path string, body any) (wait func() Reply) {
	var reply Reply
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		reply, err = c.Try(c.t.Context(), method, path, body)
	}()
	c.t.Cleanup(func() { <-done })
	return func() Reply {
		c.t.Helper()
		<-done
		require.NoError(c.t, err)
		return reply
	}
}

// StartReceive begins a long receive on a subscription's path, and returns once the server shows it waiting.
func (c Client) StartReceive(subscription string) (wait func() Reply) {
	c.t.Helper()
	wait = c.Go(http.MethodPost, subscription+"/receive?wait=120&consumerName=waiter", nil)
	topic, name, _ := strings.Cut(subscription, "/subscription/")
	Eventually(c.t, "the receive waits", func() bool {
		for _, consumer := range c.Stats(topic).Subscriptions[name].Consumers {
			if consumer.ConsumerName == "waiter" && consumer.AvailablePermits > 0 {
				return true
			}
		}
		return false
	})
	return wait
}

// Rows counts the rows of one of pulsub's tables, for what no route shows.
func (s *Server) Rows(table string) (count int) {
	s.t.Helper()
	conn, err := pgx.Connect(s.t.Context(), s.DatabaseURL)
	require.NoError(s.t, err)
	defer func() { _ = conn.Close(s.t.Context()) }()
	require.NoError(s.t, conn.QueryRow(s.t.Context(), "SELECT count(*) FROM "+pgx.Identifier{"pulsub", table}.Sanitize()).Scan(&count))
	return count
}
