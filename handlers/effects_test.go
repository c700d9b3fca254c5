package handlers_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/testkit/sockettest"
)

// governed is a topic with the subscription s, alone in its namespace, whose policies are set at one level.
type governed struct {
	pulsubtest.Client
	t                                    *testing.T
	srv                                  *pulsubtest.Server
	onTopic                              bool
	namespace, name, topic, subscription string
}

func newGoverned(t *testing.T, srv *pulsubtest.Server, namespace string, onTopic bool) *governed {
	g := &governed{Client: pulsubtest.NewClient(t, srv.URL), t: t, srv: srv, onTopic: onTopic}
	g.namespace, g.name = "/admin/v2/namespaces/public/"+namespace, "public/"+namespace+"/orders"
	g.topic = "/admin/v2/persistent/" + g.name
	g.subscription = g.topic + "/subscription/s"
	g.Expect(204, "PUT", g.namespace, nil)
	g.Expect(204, "PUT", g.subscription, nil)
	return g
}

// atBothLevels runs each test with the policies on the namespace, and again with them on the topic.
func atBothLevels(t *testing.T, tests map[string]func(*testing.T, *governed)) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	for name, test := range tests {
		for _, level := range []string{"namespace", "topic"} {
			t.Run(name+"/"+level, func(t *testing.T) {
				t.Parallel()
				test(t, newGoverned(t, srv, strings.ReplaceAll(name, " ", "-")+"-"+level, level == "topic"))
			})
		}
	}
}

// set gives a policy a value, or for "" removes it.
func (g *governed) set(name, value string) {
	g.t.Helper()
	p, method := policy.Named(name), "POST"
	path := g.namespace + "/" + p.NamespacePath
	if g.onTopic || p.NamespacePath == "" {
		path = g.topic + "/" + p.TopicPath
	}
	switch {
	case value == "":
		method = "DELETE"
	case p.Variant != "":
		path += "?backlogQuotaType=" + p.Variant
	case g.onTopic && name == policy.MessageTTL:
		path, value = path+"?messageTTL="+value, ""
	}
	reply := g.Do(method, path, value)
	require.Less(g.t, reply.Status, 300, "%s %s: %s", method, path, reply.Body)
}

func (g *governed) backlog() int64 { return backlogOfS(g.Client, g.topic) }

func (g *governed) take(count int) []string {
	return pulsubtest.Payloads(g.Consume(g.subscription, count))
}

func (g *governed) dial(role, rest string) *sockettest.Socket {
	g.t.Helper()
	return sockettest.Dial(g.t, socketAt(g.srv, role, g.topic, rest))
}

func (g *governed) requireRefused(role, rest, reason string) {
	g.t.Helper()
	socket, refusal := sockettest.Try(g.t, socketAt(g.srv, role, g.topic, rest), nil)
	require.Nil(g.t, socket)
	require.Contains(g.t, refusal.Body, reason)
}

func (g *governed) exists() bool {
	return g.Expect(200, "GET", g.namespace+"/topics", nil).Body != "[]"
}

// lapseIn deletes what will have lapsed by then. It acts on the whole server.
func (g *governed) lapseIn(period time.Duration) {
	g.t.Helper()
	g.Stats(g.topic) // Only a loaded topic lapses.
	require.NoError(g.t, g.srv.Topics.RemoveLapsed(g.t.Context(), time.Now().Add(period)))
}

func quotaOf(kind string, action policy.QuotaAction) (name, value string) {
	limit := map[string]string{policy.SizeQuota: `"limitSize":60`, policy.AgeQuota: `"limitTime":1`}[kind]
	return "backlogQuota/" + kind, fmt.Sprintf(`{%s,"policy":%q}`, limit, action)
}

// exceedQuota leaves ten messages of six bytes, which are beyond a quota of that kind.
func (g *governed) exceedQuota(kind string, action policy.QuotaAction) {
	g.set(quotaOf(kind, action))
	g.Publish(g.topic, pulsubtest.Numbered("m", 10)...)
	if kind == policy.AgeQuota {
		time.Sleep(1010 * time.Millisecond) // The age is what is tested.
	}
}

func TestBacklogPoliciesAct(t *testing.T) {
	tests := map[string]func(*testing.T, *governed){
		"time to live": func(t *testing.T, g *governed) {
			began := time.Now()
			g.Publish(g.topic, "held", "waiting")
			held := g.Receive(g.subscription, "max=1&wait=30")
			g.set("messageTTL", "1")
			pulsubtest.Eventually(t, "they expire", func() bool { return g.backlog() == 0 })
			require.Greater(t, time.Since(began), 990*time.Millisecond)
			require.Equal(t, 204, g.Settle("rollback", g.subscription, held.Receipt).Status)
			g.set("messageTTL", "3600")
			g.Publish(g.topic, "young")
			require.Equal(t, []string{"young"}, g.take(1))
			require.EqualValues(t, 2, g.Stats(g.topic).Subscriptions["s"].TotalMsgExpired)
		},
		"retention by size": func(t *testing.T, g *governed) {
			sent := pulsubtest.Numbered(strings.Repeat("x", 400<<10), 4)
			g.Publish(g.topic, sent...)
			g.set("retention", `{"retentionTimeInMinutes":60,"retentionSizeInMB":1}`)
			require.EqualValues(t, 4, g.Internals(g.topic).NumberOfEntries, "a backlog is never trimmed")
			g.take(4)
			pulsubtest.Eventually(t, "two fit", func() bool { return g.Internals(g.topic).NumberOfEntries == 2 })
			g.Expect(204, "POST", g.subscription+"/resetcursor", "earliest")
			require.True(t, g.take(1)[0] == sent[2])
		},
		"retention at Google": func(t *testing.T, g *governed) {
			g.set("retention", `{"retentionTimeInMinutes":28800,"retentionSizeInMB":-1}`)
			topics, _ := behindPulsub(t, g.srv)
			request := &pubsubpb.GetTopicRequest{Topic: g.Resources(g.name)[0].Topic}
			pulsubtest.Eventually(t, "Google keeps twenty days", func() bool {
				topic, err := topics.GetTopic(t.Context(), request)
				require.NoError(t, err)
				return topic.GetMessageRetentionDuration().AsDuration() > 20*24*time.Hour
			})
		},
		"eviction by size": func(t *testing.T, g *governed) {
			g.exceedQuota(policy.SizeQuota, policy.EvictBacklog)
			g.Publish(g.topic, "m00010")
			pulsubtest.Eventually(t, "it is a tenth below the quota", func() bool { return g.backlog() == 9 })
			require.Equal(t, pulsubtest.Numbered("m", 11)[2:], g.take(9))
		},
		"eviction by age": func(t *testing.T, g *governed) {
			g.exceedQuota(policy.AgeQuota, policy.EvictBacklog)
			pulsubtest.Eventually(t, "they are evicted", func() bool { return g.backlog() == 0 })
			require.EqualValues(t, 10, g.Stats(g.topic).Subscriptions["s"].TotalMsgExpired)
		},
	}
	for _, kind := range []string{policy.SizeQuota, policy.AgeQuota} {
		tests["refusal by "+kind] = func(t *testing.T, g *governed) {
			g.exceedQuota(kind, policy.RefuseProducers)
			require.Contains(t, g.Expect(503, "POST", g.topic+"/messages", publishBody("refused")).Reason(), "backlog quota exceeded")
			g.take(10)
			g.Publish(g.topic, "taken")
			require.Equal(t, []string{"taken"}, g.take(1))
		}
		tests["hold by "+kind] = func(t *testing.T, g *governed) {
			g.exceedQuota(kind, policy.HoldProducers)
			producer := g.dial("producer", "")
			producer.Send(map[string]any{"payload": []byte("held")})
			producer.Quiet()
			require.EqualValues(t, 10, g.backlog())
			g.Expect(204, "POST", g.subscription+"/skip_all", nil)
			require.Equal(t, "ok", producer.Next().Result)
			require.Equal(t, []string{"held"}, g.take(1))
		}
	}
	atBothLevels(t, tests)
}

func TestLimitsAct(t *testing.T) {
	const shared = "/s?subscriptionType=Shared"
	atBothLevels(t, map[string]func(*testing.T, *governed){
		"producers": func(_ *testing.T, g *governed) {
			g.set("maxProducersPerTopic", "1")
			first := g.dial("producer", "")
			g.requireRefused("producer", "", "max producers limit")
			first.Close()
			g.dial("producer", "").Publish("a", "")
		},
		"consumers of a topic": func(t *testing.T, g *governed) {
			g.Expect(204, "PUT", g.topic+"/subscription/other", nil)
			g.set("maxConsumersPerTopic", "1")
			first := g.dial("consumer", shared)
			g.requireRefused("consumer", "/other", "Topic reached max consumers limit")
			g.requireRefused("reader", "", "Topic reached max consumers limit")
			require.Contains(t, g.Expect(409, "POST", g.subscription+"/receive", nil).Reason(), "max consumers limit")
			first.Close()
			g.dial("consumer", "/other")
		},
		"consumers of a subscription": func(_ *testing.T, g *governed) {
			g.set("maxConsumersPerSubscription", "2")
			g.dial("consumer", shared)
			g.dial("consumer", shared)
			g.requireRefused("consumer", shared, "Subscription reached max consumers limit")
			g.Expect(409, "POST", g.subscription+"/receive", nil)
			g.dial("consumer", "/other")
		},
		"unacknowledged at a consumer": func(t *testing.T, g *governed) {
			g.set("maxUnackedMessagesPerConsumer", "2")
			g.Publish(g.topic, "a", "b", "c", "d", "e", "f")
			require.Len(t, g.Receive(g.subscription, "wait=30").Messages, 2)
			require.Empty(t, g.Receive(g.subscription, "").Messages)
			socket := g.dial("consumer", shared)
			first, _ := socket.Next(), socket.Next()
			socket.Quiet()
			socket.Ack(first)
			require.Equal(t, "e", string(socket.Next().Payload))
			socket.Quiet()
		},
		"unacknowledged in a subscription": func(t *testing.T, g *governed) {
			g.set("maxUnackedMessagesPerSubscription", "2")
			g.Publish(g.topic, "a", "b", "c", "d", "e")
			batch := g.Receive(g.subscription, "wait=30")
			require.Len(t, batch.Messages, 2)
			socket := g.dial("consumer", shared)
			socket.Quiet()
			g.Settle("commit", g.subscription, batch.Receipt, batch.Messages[0].MessageID)
			require.Equal(t, "c", string(socket.Next().Payload))
			socket.Quiet()
			g.set("maxUnackedMessagesPerSubscription", "")
			require.Equal(t, []string{"d", "e"}, socket.Take(2))
		},
		"message size": func(t *testing.T, g *governed) {
			g.set("maxMessageSize", "3")
			g.Expect(413, "POST", g.topic+"/messages", publishBody("abc", "abcd"))
			producer := g.dial("producer", "")
			producer.Send(map[string]any{"payload": []byte("abcd")})
			require.Contains(t, producer.Next().ErrorMsg, "limit of 3")
			producer.Publish("abc", "")
			require.EqualValues(t, 1, g.backlog())
		},
		"subscription types": func(_ *testing.T, g *governed) {
			g.set("subscriptionTypesEnabled", `["Failover"]`)
			g.requireRefused("consumer", "/s", "does not allow the subscription type Exclusive")
			g.Expect(403, "POST", g.subscription+"/receive", nil)
			g.dial("consumer", "/s?subscriptionType=Failover")
		},
	})
}

// requirePaced runs what moves 30 messages at 20 a second, of which a second's worth may pass at once.
func requirePaced(t *testing.T, move func()) {
	t.Helper()
	began := time.Now()
	move()
	require.Greater(t, time.Since(began), 440*time.Millisecond)
}

func TestRatesAndDelaysAct(t *testing.T) {
	sent := pulsubtest.Numbered("m", 30)
	later := pulsubtest.Message{Payload: "later", DeliverAfterMs: 3_600_000}
	atBothLevels(t, map[string]func(*testing.T, *governed){
		"publish rate": func(t *testing.T, g *governed) {
			for _, rate := range []string{`{"publishThrottlingRateInMsg":20}`, `{"publishThrottlingRateInByte":120}`} {
				g.set("publishRate", rate)
				requirePaced(t, func() { g.Publish(g.topic, sent...) })
				require.Equal(t, sent, g.take(30))
			}
		},
		"dispatch rate": func(t *testing.T, g *governed) {
			g.Expect(204, "PUT", g.topic+"/subscription/other", nil)
			g.set("dispatchRate", `{"dispatchThrottlingRateInMsg":20}`)
			g.Publish(g.topic, sent[:15]...)
			requirePaced(t, func() {
				require.Equal(t, sent[:15], g.dial("consumer", "/other").Take(15))
				require.Equal(t, sent[:15], g.take(15))
			})
		},
		"subscription dispatch rate": func(t *testing.T, g *governed) {
			g.Expect(204, "PUT", g.topic+"/subscription/other", nil)
			g.set("subscriptionDispatchRate", `{"dispatchThrottlingRateInByte":18,"ratePeriodInSecond":3600}`)
			g.Publish(g.topic, sent...)
			socket := g.dial("consumer", "/other")
			// The message that crosses the limit still passes.
			require.Equal(t, sent[:3], socket.Take(3))
			require.Equal(t, sent[:3], g.take(3))
			require.LessOrEqual(t, len(g.Receive(g.subscription, "").Messages), 1)
			require.LessOrEqual(t, len(socket.Frames), 1)
			g.set("subscriptionDispatchRate", "")
			require.Equal(t, sent[3:], socket.Take(27))
		},
		"relative dispatch rate": func(t *testing.T, g *governed) {
			// Alone, this rate would deliver one of the messages in the test's time.
			g.set("dispatchRate", `{"dispatchThrottlingRateInMsg":1,"ratePeriodInSecond":3600,"relativeToPublishRate":true}`)
			g.Publish(g.topic, sent...)
			require.Equal(t, sent, g.take(len(sent)))
		},
		"delays": func(t *testing.T, g *governed) {
			g.set("delayedDelivery", `{"active":true}`)
			requirePaced(t, func() {
				g.PublishMessages(g.topic, later, pulsubtest.Message{Payload: "soon", DeliverAfterMs: 450}, pulsubtest.Message{Payload: "now"})
				require.ElementsMatch(t, []string{"now", "soon"}, g.take(2))
			})
			require.Empty(t, g.Receive(g.subscription, "").Messages)
			g.set("delayedDelivery", `{"active":false}`)
			g.PublishMessages(g.topic, later)
			require.Equal(t, []string{"later", "later"}, g.take(2))
		},
		"longest delay": func(t *testing.T, g *governed) {
			g.set("delayedDelivery", `{"active":true,"maxDeliveryDelayInMillis":60000}`)
			g.Expect(400, "POST", g.topic+"/messages", map[string]any{"messages": []pulsubtest.Message{{Payload: "now"}, later}})
			g.PublishMessages(g.topic, pulsubtest.Message{DeliverAfterMs: 60_000})
			require.EqualValues(t, 1, g.backlog())
		},
	})
}

func TestRetentionByTimeTrimsOnlyWhatIsAcknowledged(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	kept := map[*governed][]int64{}
	for _, onTopic := range []bool{false, true} {
		g := newGoverned(t, srv, fmt.Sprint("on-topic-", onTopic), onTopic)
		g.set("retention", `{"retentionTimeInMinutes":7200,"retentionSizeInMB":-1}`)
		g.Publish(g.topic, "done", "done", "owed")
		g.take(2)
		kept[g] = nil
	}
	for _, days := range []int{4, 6} {
		require.NoError(t, srv.Owner.ApplyRetention(t.Context(), time.Now().AddDate(0, 0, days)))
		for g := range kept {
			kept[g] = append(kept[g], g.Internals(g.topic).NumberOfEntries)
		}
	}
	for _, entries := range kept {
		require.Equal(t, []int64{3, 1}, entries)
	}
}

func TestATimeToLiveActsOnATopicThatNobodyTouches(t *testing.T) {
	t.Parallel()
	srv, topic, subscription, _ := startWithBacklog(t, "a")
	srv.Settle("rollback", subscription, receiveAsOne(t, srv, subscription, 1, "").Receipt)
	pulsubtest.Eventually(t, "it is parked", func() bool { return srv.Rows("parked_messages") == 1 })
	srv.Restart()
	srv.Expect(204, "POST", "/admin/v2/namespaces/public/default/messageTTL", 1)
	pulsubtest.Eventually(t, "it has expired", func() bool { return srv.Rows("parked_messages") == 0 })
	require.EqualValues(t, 1, srv.Stats(topic).Subscriptions["s"].TotalMsgExpired)
}

func TestOnlyInactiveTopicsAreDeleted(t *testing.T) {
	t.Parallel()
	inactive := func(mode string) (name, value string) {
		return "inactiveTopicPolicies", `{"deleteWhileInactive":true,"maxInactiveDurationSeconds":600,"inactiveTopicDeleteMode":"delete_when_` + mode + `"}`
	}
	srv := pulsubtest.Start(t)
	for _, onTopic := range []bool{false, true} {
		g := newGoverned(t, srv, fmt.Sprint("unsubscribed-", onTopic), onTopic)
		g.set(inactive("no_subscriptions"))
		g.lapseIn(time.Hour)
		require.True(t, g.exists(), "it has a subscription")
		g.Expect(204, "DELETE", g.subscription, nil)
		g.lapseIn(time.Minute)
		require.True(t, g.exists(), "it is too early")
		g.lapseIn(time.Hour)
		require.False(t, g.exists())

		g = newGoverned(t, srv, fmt.Sprint("caught-up-", onTopic), onTopic)
		g.set(inactive("subscriptions_caught_up"))
		g.set("retention", `{"retentionTimeInMinutes":120,"retentionSizeInMB":-1}`)
		g.Publish(g.topic, "a")
		g.lapseIn(3 * time.Hour)
		require.True(t, g.exists(), "it has a backlog")
		g.take(1)
		g.lapseIn(time.Hour)
		require.True(t, g.exists(), "it retains a message")
		g.lapseIn(3 * time.Hour)
		require.False(t, g.exists())
	}
}

func TestATopicWithAClientIsNotInactive(t *testing.T) {
	t.Parallel()
	g := newGoverned(t, pulsubtest.Start(t), "clients", false)
	for role, rest := range map[string]string{"producer": "", "reader": "", "consumer": "/s"} {
		g.Expect(204, "PUT", g.topic+"-"+role, nil)
		sockettest.Dial(t, socketAt(g.srv, role, g.topic+"-"+role, rest))
	}
	g.Publish(g.topic, "the last activity of all")
	g.take(1)
	g.set("inactiveTopicPolicies", `{"deleteWhileInactive":true,"maxInactiveDurationSeconds":1,"inactiveTopicDeleteMode":"delete_when_subscriptions_caught_up"}`)
	pulsubtest.Eventually(t, "the one without a client is deleted", func() bool { return g.Do("GET", g.topic+"/subscriptions", nil).Status == 404 })
	require.Equal(t, 3, strings.Count(g.Expect(200, "GET", g.namespace+"/topics", nil).Body, "orders-"))
}

func TestOnlySubscriptionsWithoutAConsumerExpire(t *testing.T) {
	t.Parallel()
	g := newGoverned(t, pulsubtest.Start(t), "expiry", false)
	g.set("subscriptionExpirationTime", "10")
	socket := g.dial("consumer", "/used")
	g.Publish(g.topic, "a")
	g.lapseIn(9 * time.Minute)
	require.JSONEq(t, `["s","used"]`, g.Expect(200, "GET", g.topic+"/subscriptions", nil).Body)
	g.lapseIn(11 * time.Minute)
	require.JSONEq(t, `["used"]`, g.Expect(200, "GET", g.topic+"/subscriptions", nil).Body)
	require.Equal(t, []string{"a"}, socket.Take(1))
}
