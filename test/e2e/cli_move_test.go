package e2e_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulsub/pulsub/internal/app/cli"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestCLIMovesANamespaceOffLite(t *testing.T) {
	s := newUserShell(t)
	s.UseLite()
	topic := s.CreateTopic("events", 3, "sub")
	plain := s.CreateTopic("plain", 0)
	s.Publish(topic, "a", "b", "c")

	preview := s.run("pulsub move public/default --cluster standalone --dry-run")
	assert.Contains(t, preview, "persistent://public/default/events: 3 messages")
	assert.Contains(t, preview, "persistent://public/default/orders: on Pub/Sub already")
	assert.Zero(t, s.Rows("moves"))
	s.fails(cli.ExitUsage, "pulsub move public/default", "--cluster")
	s.fails(cli.ExitFailure, "pulsub move public/default --cluster standalone-lite", "no move was started")
	s.fails(cli.ExitNotFound, "pulsub move events --cancel", "no move in progress")

	moved, _ := s.exits(0, "pulsub move public/default --cluster standalone")
	assert.Contains(t, moved, "events: done, 3 messages copied")
	assert.Contains(t, moved, "plain: done, 0 messages copied")
	s.Expect(http.StatusNoContent, http.MethodDelete, plain, nil)
	assert.Contains(t, s.run("pulsub move public/default --delete-source"), "events: what pulsub made at Lite is deleted")
	assert.Empty(t, s.PubSub.LiteTopicNames(), "a topic that was deleted after its move is cleaned up too")
	assert.ElementsMatch(t, []string{"a", "b", "c"}, pulsubtest.Payloads(s.Consume(topic+"/subscription/sub", 3)))
}
