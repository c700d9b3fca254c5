//go:build browser

package console_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/store"
)

func TestBrowserStopsAMove(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	srv.UseLite()
	createMarkupTopic(srv.Client, 1)
	srv.Publish(markupTopic, "kept")
	srv.PubSub.Faults().Intercept("Publish", func(ctx context.Context, _ any) error {
		<-ctx.Done()
		return ctx.Err()
	})
	p := newPage(t, srv.URL)
	for _, act := range []way{(*page).confirm, byCommand("curl")} {
		id := srv.BeginMove(markupName).ID
		p.open("/console/moves")
		p.sees("Moving")
		p.clickInRow("copying", "Stop")
		p.sees("The topic stays on Lite with all its messages")
		act(p)
		p.until(`control("Move to Pub/Sub") && !control("Stop")`)
		require.Equal(t, store.MoveCancelled, srv.Move(id).State)
	}
	require.Equal(t, []string{"kept"}, pulsubtest.Payloads(srv.Consume(markupTopic+markupSubscription, 1)))
}

func TestBrowserSaysThatAnAdoptedTopicStays(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	var theirs []string
	for _, name := range []string{"deleted", "moved"} {
		theirs = append(theirs, srv.MakeLiteTopic(name, 1))
		srv.Expect(http.StatusOK, http.MethodPost, "/pulsub/v1/adoptions", map[string]string{"topic": name, "liteTopic": name})
	}
	p := newPage(t, srv.URL)
	p.open(topicURL("public/default/deleted", "subscriptions"))
	p.click("Delete")
	p.sees("The adopted Lite topic, its messages and its own subscriptions stay")
	p.lacks("All its messages")
	p.fill("confirmation", "deleted")
	p.expectFailed(`404 .*(/partitioned-stats|/rights)\?`)
	p.confirm()

	srv.AwaitMove(srv.BeginMove("moved").ID)
	p.open("/console/moves")
	p.clickInRow("done", "Delete source")
	p.sees("The adopted topic moved, its messages and its own subscriptions stay")
	p.confirm()
	p.sees("Adopted topic stays", "No topic is on Lite")
	require.ElementsMatch(t, theirs, srv.PubSub.LiteTopicNames())
}
