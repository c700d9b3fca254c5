package handlers_test

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"net/url"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/front/framing"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/session/ranges"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// ranger calls the routes for ranges on one topic, and its subscription sub.
type ranger struct {
	pulsubtest.Client
	t     *testing.T
	topic string
}

func (r ranger) route(name, query string) string {
	return "/pulsub/v1/ranges/" + name + "?subscription=sub&topic=" + url.QueryEscape(r.topic) + "&" + query
}

func (r ranger) offsets(query string) (offsets ranges.Offsets) {
	r.t.Helper()
	r.JSON(http.MethodGet, r.route("offsets", query), nil, &offsets)
	return offsets
}

func (r ranger) plan(step ranges.Step) ranges.Boundaries {
	r.t.Helper()
	var plan ranges.Plan
	r.JSON(http.MethodPost, r.route("plan", ""), step, &plan)
	return plan.Next
}

func between(partition int, from, to ranges.Boundary) string {
	return fmt.Sprintf("partition=%d&from=%d&fromLineage=%s&to=%d&toLineage=%s", partition, from.Offset, from.Lineage, to.Offset, to.Lineage)
}

func (r ranger) frames(query string) []framing.Frame {
	r.t.Helper()
	frames, err := framing.Decode([]byte(r.Expect(http.StatusOK, http.MethodGet, r.route("messages", query), nil).Body), 1<<20)
	require.NoError(r.t, err)
	return frames
}

// read gives a whole range, over as many streams as it takes.
func (r ranger) read(partition int, from, to ranges.Boundary) (entries []pulsar.Entry) {
	r.t.Helper()
	for {
		for _, frame := range r.frames(between(partition, from, to)) {
			require.Empty(r.t, frame.Reason)
			if frame.Kind == framing.End {
				return entries
			}
			if frame.Kind == framing.Entries {
				require.Equal(r.t, from.Offset, frame.Offset)
				entries, from = append(entries, frame.Entries...), ranges.Boundary{Offset: from.Offset + int64(len(frame.Entries)), Lineage: frame.Lineage}
			}
		}
	}
}

func (r ranger) publish(messages ...*pulsar.Message) {
	r.t.Helper()
	r.Expect(http.StatusNoContent, http.MethodPost, r.route("messages", ""), framed(messages...))
}

func framed(messages ...*pulsar.Message) string {
	body := binary.AppendUvarint(nil, uint64(len(messages)))
	for _, message := range messages {
		body = framing.AppendMessage(body, message)
	}
	header := binary.BigEndian.AppendUint32(append([]byte(framing.Magic), byte(framing.Publish)), uint32(len(body)))
	return string(framing.AppendEmpty(append(header, body...), framing.End))
}

func (r ranger) refused(status int, reason, method, name, query string, body any) {
	r.t.Helper()
	require.Contains(r.t, r.Expect(status, method, r.route(name, query), body).Reason(), reason)
}

func entryPayloads(entries []pulsar.Entry) (payloads []string) {
	for _, entry := range entries {
		payloads = append(payloads, string(entry.Payload))
	}
	return payloads
}

func execSQL(t *testing.T, srv *pulsubtest.Server, sql string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), srv.DatabaseURL)
	require.NoError(t, err)
	defer func() { require.NoError(t, conn.Close(t.Context())) }()
	_, err = conn.Exec(t.Context(), "SET search_path = pulsub; "+sql)
	require.NoError(t, err)
}
