package handlers_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

const messagesRoute = "/pulsub/v1/messages?topic="

type messagePage struct {
	Messages []struct {
		MessageID, Key string
		PublishTime    time.Time
		PayloadBase64  []byte
		PayloadSize    int
		Truncated      bool
	}
	Before, After       string
	HasBefore, HasAfter bool
	Scanned, Remaining  int
}

func (p messagePage) payloads() (payloads []string) {
	for _, m := range p.Messages {
		payloads = append(payloads, string(m.PayloadBase64))
	}
	return payloads
}

func look(c pulsubtest.Client, query string) (page messagePage) {
	c.JSON(http.MethodGet, messagesRoute+query, nil, &page)
	return page
}

func onBothBackends(t *testing.T, test func(*testing.T, *pulsubtest.Server)) {
	t.Parallel()
	for _, kind := range []string{"pubsub", "lite"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, pulsubtest.Start(t, func(o *server.Options) { o.Site.Kind = kind }))
		})
	}
}

func TestPagesOfMessagesJoinUpInBothDirections(t *testing.T) {
	onBothBackends(t, func(t *testing.T, srv *pulsubtest.Server) {
		topic := srv.CreateTopic("t", 3, "s")
		sent := pulsubtest.Numbered("m", 40)
		for some := range slices.Chunk(sent, 8) {
			srv.Publish(topic, some...)
		}
		srv.Restart() // The messages are then in no cache.
		whole := look(srv.Client, "t&from=earliest")
		all := whole.payloads()
		require.ElementsMatch(t, sent, all)
		require.False(t, whole.HasBefore || whole.HasAfter)
		for i := 1; i < len(all); i++ {
			require.False(t, whole.Messages[i].PublishTime.Before(whole.Messages[i-1].PublishTime))
		}

		other := srv.Replica()
		page := look(other.Client, "t&from=earliest&max=15")
		forward := page.payloads()
		for require.Equal(t, 25, page.Remaining); page.HasAfter; forward = append(forward, page.payloads()...) {
			page = look(other.Client, "t&max=15&after="+page.After)
		}
		require.Equal(t, all, forward)
		page = look(srv.Client, "t&max=15")
		backward := page.payloads()
		for ; page.HasBefore; backward = append(page.payloads(), backward...) {
			page = look(srv.Client, "t&max=15&before="+page.Before)
		}
		require.Equal(t, all, backward)

		middle := whole.Messages[21]
		page = look(srv.Client, "t&from="+middle.MessageID)
		require.Equal(t, all[21:], page.payloads())
		require.Equal(t, all[:21], look(srv.Client, "t&before="+page.Before).payloads())
		first := 0
		for whole.Messages[first].PublishTime.Before(middle.PublishTime) {
			first++
		}
		for _, from := range []any{middle.PublishTime.UnixMilli(), middle.PublishTime.In(time.FixedZone("", 3600)).Format(time.RFC3339Nano)} {
			require.Equal(t, all[first:], look(srv.Client, fmt.Sprint("t&from=", from)).payloads(), from)
		}
		for _, m := range look(srv.Client, "t-partition-1").Messages {
			require.Equal(t, 1, pulsubtest.ParseID(t, m.MessageID).Partition)
		}

		figures := srv.Stats(topic)
		require.Len(t, figures.Subscriptions, 1)
		require.Equal(t, []int64{40, 0}, []int64{figures.Subscriptions["s"].MsgBacklog, figures.MsgOutCounter}, "looking consumed nothing")
	})
}

func TestFollowingMissesNothing(t *testing.T) {
	onBothBackends(t, func(t *testing.T, srv *pulsubtest.Server) {
		topic := srv.CreateTopic("t", 1)
		srv.Publish(topic, "old")
		page := look(srv.Client, "t&from=now&wait=0.05")
		require.Empty(t, page.Messages)
		waiting := srv.Go("GET", messagesRoute+"t&wait=60&text=wanted&after="+page.After, nil)
		srv.Publish(topic, "other")
		srv.Publish(topic, "wanted")
		require.NoError(t, json.Unmarshal([]byte(waiting().Body), &page))
		require.Equal(t, []string{"wanted"}, page.payloads())

		srv.Expect(204, "POST", topic+"/partitions", 2)
		srv.Publish(topic+"-partition-1", "grown")
		require.Equal(t, []string{"grown"}, look(srv.Client, "t&wait=60&after="+page.After).payloads())
	})
}

func TestSearchByKeyPropertyAndText(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	topic := srv.CreateTopic("t", 0)
	srv.PublishMessages(topic,
		pulsubtest.Message{Payload: "ÄPFEL und Birnen", Key: "k1", Properties: map[string]string{"to": "a=b"}},
		pulsubtest.Message{Payload: "plums", Key: "k2", Properties: map[string]string{"to": "Äpfel"}},
		pulsubtest.Message{Payload: "figs", Key: "k1"})
	srv.Publish(topic, pulsubtest.Numbered("filler", 700)...)

	for query, want := range map[string][]string{
		"key=k1": {"ÄPFEL und Birnen", "figs"}, "key=k": nil, "key=": nil, "property=to": {"ÄPFEL und Birnen", "plums"},
		"property=to=a%3Db": {"ÄPFEL und Birnen"}, "text=%C3%A4pfel": {"ÄPFEL und Birnen", "plums"}, "text=K2": {"plums"},
		"key=k1&property=to": {"ÄPFEL und Birnen"}, "text=birnen&payloadBytes=6": {"ÄPFEL"},
	} {
		page := look(srv.Client, "t&"+query)
		require.Equal(t, want, page.payloads(), query)
		require.Equal(t, []int{703, 0}, []int{page.Scanned, page.Remaining}, query)
	}
	page := look(srv.Client, "t&key=k1&max=1&payloadBytes=2")
	require.Equal(t, []any{"fi", 4, true, 2}, []any{page.payloads()[0], page.Messages[0].PayloadSize, page.Messages[0].Truncated, page.Remaining})
	require.Equal(t, []string{"ÄPFEL und Birnen"}, look(srv.Client, "t&key=k1&before="+page.Before).payloads())

	big := srv.CreateTopic("big", 0)
	for range 3 {
		srv.Publish(big, strings.Repeat("x", 2<<20))
	}
	require.Len(t, look(srv.Client, "big").Messages, 3)
	full := look(srv.Client, "big&payloadBytes=10485760")
	require.Equal(t, []int{2, 1}, []int{len(full.Messages), full.Remaining}, "a page ends at 4 MiB")

	for query, status := range map[string]int{
		"missing": 404, "t&from=1:0": 404, "t&from=yesterday": 400, "t&after=*": 400, "t&after=gA": 400, "t&after=" + full.After: 400, "t&wait=1": 400,
		"t&from=now&after=" + page.After: 400, "t&max=0": 400, "t&max=1001": 400, "t&property=a&property=a": 400, "t&text=" + strings.Repeat("a", 4097): 400,
	} {
		require.NotEmpty(t, srv.Expect(status, "GET", messagesRoute+query, nil).Reason())
	}
	require.Equal(t, 2, summaries(srv.Client, "").Total, "looking created nothing")
}

func TestASearchEndsOnTimeOrWithItsCallerAndGoesOn(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	srv.Publish(srv.CreateTopic("t", 0), "hay", "needle")
	srv.Restart()
	seeking, stalled := make(chan struct{}, 100), make(chan struct{})
	srv.PubSub.Faults().Intercept("Seek", func(ctx context.Context, _ any) error {
		seeking <- struct{}{}
		select {
		case <-stalled:
		case <-ctx.Done():
		}
		return nil
	})

	ctx, leave := context.WithCancel(t.Context())
	go func() { <-seeking; leave() }()
	_, err := srv.Try(ctx, "GET", messagesRoute+"t&text=needle&timeout=60", nil)
	require.ErrorIs(t, err, context.Canceled)
	pulsubtest.Eventually(t, "the search has ended", func() bool { return scrape(t, srv).sum("pulsub_http_requests_total", "code", "499") == 1 })

	page := look(srv.Client, "t&text=needle&timeout=0.1")
	require.Equal(t, []int{0, 2}, []int{page.Scanned, page.Remaining})
	close(stalled)
	require.Equal(t, []string{"needle"}, look(srv.Client, "t&text=needle&timeout=60&before="+page.Before).payloads())
}
