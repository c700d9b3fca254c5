package handlers_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/broker/owner"
	"github.com/pulsub/pulsub/internal/front/framing"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/internal/pulsar/stats"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/testkit/sockettest"
	"github.com/pulsub/pulsub/internal/workers"
)

// cell is one client under one policy. The client uses the topic, and if it needs one the subscription s, through via.
type cell struct {
	*governed
	via *pulsubtest.Server
	// take, which a consuming client sets, gets that many messages and acknowledges none.
	take func(count int)
	// yes is the answer that is expected.
	yes bool
}

// soon gives what acts with the clock the time to happen, if it is expected to.
func (c *cell) soon(expected bool, happened func() bool) bool {
	if expected {
		pulsubtest.Eventually(c.t, "the policy acts", happened)
	}
	return happened()
}

func (c *cell) fullName() string { return "persistent://" + c.name }

func (c *cell) tryPost(path string, body any) bool {
	return pulsubtest.NewClient(c.t, c.via.URL).Do(http.MethodPost, path, body).Status < 300
}

func (c *cell) trySocket(address string) bool {
	socket, _ := sockettest.Try(c.t, address, nil)
	c.take = func(count int) {
		for range count {
			socket.Next()
		}
	}
	return socket != nil
}

func (c *cell) tryRole(role, rest string) bool {
	return c.trySocket(socketAt(c.via, role, c.topic, rest))
}

// tryWorker gives a spec that has no topic one with the subscription s and no policies.
func (c *cell) tryWorker(spec settings) bool {
	name := strings.Split(c.name, "/")[1]
	path, via := workersPath+"/"+name, pulsubtest.NewClient(c.t, c.via.URL)
	if spec["topic"] == nil {
		spec["topic"] = "persistent://public/default/" + name
		via.CreateTopic(name, 0, "s")
	}
	via.Expect(204, "PUT", path, spec)
	c.t.Cleanup(func() { _, _ = via.Try(context.Background(), "DELETE", path, nil) })
	c.take = func(count int) {
		for count > 0 {
			count -= len(via.Receive(path, fmt.Sprint("wait=30&max=", count)).Messages)
		}
	}
	var worker workers.Worker
	via.JSON("GET", path, nil, &worker)
	return worker.Status.LastError == ""
}

// tryDeadLetter has a consumer of another topic make one dead letter.
func (c *cell) tryDeadLetter() bool {
	via := pulsubtest.NewClient(c.t, c.via.URL)
	source := via.CreateTopic(strings.Split(c.name, "/")[1], 0, "s")
	via.Publish(source, "letter")
	socket := sockettest.Dial(c.t, socketAt(c.via, "consumer", source,
		"/s?subscriptionType=Shared&maxRedeliverCount=1&negativeAckRedeliveryDelay=0&deadLetterTopic="+c.fullName()))
	socket.Nack(socket.Next())
	socket.Nack(socket.Next())
	var buried bool
	pulsubtest.Eventually(c.t, "the letter is stored, or has come round again", func() bool {
		s := via.Stats(source).Subscriptions["s"]
		buried = s.MsgBacklog == 0
		return buried || s.MsgOutCounter > 3
	})
	return buried
}

var consumingClients = map[string]func(*cell) bool{
	"consumer": func(c *cell) bool { return c.tryRole("consumer", "/s?subscriptionType=Shared") },
	"nondurable": func(c *cell) bool {
		return c.tryRole("consumer", "/n?subscriptionType=Shared&subscriptionMode=NonDurable")
	},
	"reader": func(c *cell) bool { return c.tryRole("reader", "") },
	"pattern": func(c *cell) bool {
		return c.trySocket("ws" + strings.TrimPrefix(c.via.URL, "http") + "/ws/v3/consumer/s?subscriptionType=Shared&topicsPattern=" + url.QueryEscape(c.fullName()+".*"))
	},
	"receive": func(c *cell) bool {
		if !c.tryPost(c.subscription+"/receive", nil) {
			return false
		}
		waiting := c.StartReceive(c.subscription)
		c.take = func(count int) {
			count -= strings.Count(waiting().Body, `"messageId"`)
			for count > 0 {
				count -= len(c.Receive(c.subscription, fmt.Sprint("wait=30&consumerName=waiter&max=", count)).Messages)
			}
		}
		return true
	},
	"worker": func(c *cell) bool {
		if !c.tryWorker(settings{"kind": "consume", "topic": c.fullName(), "subscription": "s", "acknowledge": "transactional", "messageDeadlineSeconds": 600}) {
			return false
		}
		return c.tryPost(workersPath+"/"+strings.Split(c.name, "/")[1]+"/receive?wait=0", nil)
	},
	"spark": func(c *cell) bool {
		route := func(name, query string) string {
			return "/pulsub/v1/ranges/" + name + "?subscription=s&topic=" + c.fullName() + "&" + query
		}
		c.take = func(count int) {
			for next := 0; next < count; {
				frames, err := framing.Decode([]byte(c.Expect(200, "GET", route("messages", fmt.Sprintf("partition=0&from=%d&to=%d", next, count)), nil).Body), 1<<20)
				require.NoError(c.t, err)
				for _, frame := range frames {
					next += len(frame.Entries)
				}
			}
		}
		return c.Do("PUT", route("claim", "query=q&run=r&takeOver=true"), nil).Status < 300
	},
}

var producingClients = map[string]func(*cell) bool{
	"producer":   func(c *cell) bool { return c.tryRole("producer", "") },
	"publish":    func(c *cell) bool { return c.tryPost(c.topic+"/messages", publishBody("a")) },
	"deadletter": (*cell).tryDeadLetter,
	"sparksink": func(c *cell) bool {
		return c.tryPost("/pulsub/v1/ranges/messages?topic="+c.fullName(), framed(&pulsar.Message{Payload: []byte("a")}))
	},
	"workertopic":  func(c *cell) bool { return c.tryWorker(settings{"kind": "publish", "topic": c.fullName()}) },
	"workererrors": func(c *cell) bool { return c.tryWorker(settings{"kind": "publish", "errorTopic": c.fullName()}) },
	"workertarget": func(c *cell) bool {
		return c.tryWorker(settings{"kind": "consume", "subscription": "s", "targetTopic": c.fullName()})
	},
	"workerdead": func(c *cell) bool {
		return c.tryWorker(settings{"kind": "consume", "subscription": "s", "targetTopic": "persistent://public/default/target", "deadLetterTopic": c.fullName()})
	},
}

// lapses tells whether the topic, or a subscription, would be deleted in an hour.
func (c *cell) lapses(subscription string) bool {
	c.Stats(c.topic) // Only a loaded topic lapses.
	return slices.ContainsFunc(c.srv.Owner.Lapsed(time.Now().Add(time.Hour)), func(lapse owner.Lapse) bool {
		return lapse.Topic.String() == c.fullName() && lapse.Subscription == subscription
	})
}

// connect connects a client that nothing should keep out. It leaves the topic with only the subscription that the client uses.
func (c *cell) connect(try func(*cell) bool) {
	require.True(c.t, try(c))
	if subscriptions := c.Stats(c.topic).Subscriptions; len(subscriptions) > 1 {
		c.Expect(204, "DELETE", c.subscription, nil)
	}
}

// only is the client's subscription, after connect.
func (c *cell) only() (subscription *stats.Subscription) {
	for _, subscription = range c.Stats(c.topic).Subscriptions {
		break
	}
	return subscription
}

const (
	connectedProducers = "producer deadletter workertopic workererrors workertarget workerdead"
	durableConsumers   = "consumer pattern receive worker spark"
	allConsumers       = durableConsumers + " nondurable reader"
)

// policyQuestions is the table of docs/reference/policies.md. Each question is put to the producing or the consuming clients, or
// to both, and yes names those for which the answer is yes.
var policyQuestions = []struct {
	name                 string
	producing, consuming bool
	yes                  string
	ask                  func(c *cell, try func(*cell) bool) bool
}{
	{"creates", true, true, "producer deadletter workertopic consumer nondurable reader", func(c *cell, try func(*cell) bool) bool {
		c.Expect(204, "DELETE", c.topic, nil)
		c.set("autoTopicCreation", `{"allowAutoTopicCreation":true,"topicType":"partitioned","defaultNumPartitions":2}`)
		try(c)
		return c.exists() && c.Partitions(c.topic) == 2
	}},
	{"creates-unallowed", true, true, "", func(c *cell, try func(*cell) bool) bool {
		c.Expect(204, "DELETE", c.topic, nil)
		c.set("autoTopicCreation", `{"allowAutoTopicCreation":false}`)
		try(c)
		return c.exists()
	}},
	{"needs-auto-subscription", false, true, "consumer pattern receive worker spark", func(c *cell, try func(*cell) bool) bool {
		c.Expect(204, "DELETE", c.subscription, nil)
		c.set("autoSubscriptionCreation", `{"allowAutoSubscriptionCreation":false}`)
		return !try(c)
	}},
	{"keeps-unsubscribed", true, false, connectedProducers, func(c *cell, try func(*cell) bool) bool {
		c.Expect(204, "DELETE", c.subscription, nil)
		c.connect(try)
		c.set("inactiveTopicPolicies", `{"deleteWhileInactive":true,"maxInactiveDurationSeconds":600,"inactiveTopicDeleteMode":"delete_when_no_subscriptions"}`)
		return !c.lapses("")
	}},
	{"keeps-caught-up", false, true, "consumer nondurable reader receive worker spark", func(c *cell, try func(*cell) bool) bool {
		c.connect(try)
		c.set("inactiveTopicPolicies", `{"deleteWhileInactive":true,"maxInactiveDurationSeconds":600,"inactiveTopicDeleteMode":"delete_when_subscriptions_caught_up"}`)
		return !c.lapses("")
	}},
	{"keeps-subscription", false, true, durableConsumers, func(c *cell, try func(*cell) bool) bool {
		require.True(c.t, try(c))
		c.set("subscriptionExpirationTime", "10")
		return !c.lapses("s")
	}},
	{"refused-at-max-producers", true, false, "producer deadletter workertopic workertarget", func(c *cell, try func(*cell) bool) bool {
		c.set("maxProducersPerTopic", "1")
		c.dial("producer", "")
		return !try(c)
	}},
	{"counts-as-producer", true, false, connectedProducers, func(c *cell, try func(*cell) bool) bool {
		c.set("maxProducersPerTopic", "1")
		c.connect(try)
		return !c.tryRole("producer", "")
	}},
	{"refused-at-max-consumers", false, true, allConsumers, func(c *cell, try func(*cell) bool) bool {
		c.set("maxConsumersPerTopic", "1")
		c.dial("consumer", "/other")
		return !try(c)
	}},
	{"counts-as-consumer", false, true, allConsumers, func(c *cell, try func(*cell) bool) bool {
		c.set("maxConsumersPerTopic", "1")
		c.connect(try)
		return !c.tryRole("consumer", "/other")
	}},
	{"refused-at-max-subscriptions", false, true, "nondurable reader", func(c *cell, try func(*cell) bool) bool {
		c.set("maxSubscriptionsPerTopic", "1") // The others use the one that is there.
		return !try(c)
	}},
	{"counts-as-subscription", false, true, allConsumers, func(c *cell, try func(*cell) bool) bool {
		c.connect(try)
		c.set("maxSubscriptionsPerTopic", "1")
		return c.Do("PUT", c.topic+"/subscription/other", nil).Status == 412
	}},
	{"is-exclusive", false, true, "reader spark", func(c *cell, try func(*cell) bool) bool {
		c.set("subscriptionTypesEnabled", `["Shared"]`)
		return !try(c)
	}},
	{"refused-at-quota", true, false, "publish sparksink deadletter", func(c *cell, try func(*cell) bool) bool {
		c.exceedQuota(policy.SizeQuota, policy.RefuseProducers) // The others connect, and have published nothing yet.
		return !try(c)
	}},
	{"fills-quota", false, true, durableConsumers, func(c *cell, try func(*cell) bool) bool {
		c.connect(try)
		c.exceedQuota(policy.SizeQuota, policy.RefuseProducers)
		refused := !c.tryPost(c.topic+"/messages", publishBody("a"))
		require.Equal(c.t, refused, c.Stats(c.topic).BacklogSize > 0)
		return refused
	}},
	{"is-evicted", false, true, durableConsumers, func(c *cell, try func(*cell) bool) bool {
		c.connect(try)
		c.Publish(c.topic, pulsubtest.Numbered("m", 20)...)
		c.set(quotaOf(policy.SizeQuota, policy.EvictBacklog))
		return c.soon(c.yes, func() bool { return c.only().TotalMsgExpired > 0 })
	}},
	{"expires", false, true, durableConsumers + " nondurable", func(c *cell, try func(*cell) bool) bool {
		c.connect(try)
		c.Publish(c.topic, "a")
		c.set("messageTTL", "1")
		return c.soon(c.yes, func() bool { return c.only().TotalMsgExpired > 0 })
	}},
	{"holds-retention", false, true, durableConsumers, func(c *cell, try func(*cell) bool) bool {
		c.connect(try)
		c.Publish(c.topic, strings.Repeat("x", 600<<10), strings.Repeat("y", 600<<10))
		c.set("retention", `{"retentionTimeInMinutes":60,"retentionSizeInMB":1}`)
		return !c.soon(!c.yes, func() bool { return c.Internals(c.topic).NumberOfEntries < 2 })
	}},
	{"is-blocked-by-unacked", false, true, "consumer pattern receive worker", func(c *cell, try func(*cell) bool) bool {
		c.set("maxUnackedMessagesPerConsumer", "2")
		c.connect(try)
		c.Publish(c.topic, "a", "b")
		c.take(2)
		return slices.ContainsFunc(c.only().Consumers, func(shown stats.Consumer) bool { return shown.BlockedConsumerOnUnackedMsgs })
	}},
	{"fills-unacked", false, true, "consumer nondurable pattern receive worker", func(c *cell, try func(*cell) bool) bool {
		c.set("maxUnackedMessagesPerSubscription", "2")
		c.connect(try)
		c.Publish(c.topic, "a", "b")
		c.take(2)
		return c.only().BlockedSubscriptionOnUnackedMsgs
	}},
	{"is-paced", false, true, allConsumers, askPaced("dispatchRate", `{"dispatchThrottlingRateInMsg":20}`)},
	{"is-paced-alone", false, true, allConsumers, askPaced("subscriptionDispatchRate", `{"dispatchThrottlingRateInByte":120}`)},
}

// askPaced takes a rate of 20 messages a second, of which a second's worth may pass at once.
func askPaced(name, rate string) func(*cell, func(*cell) bool) bool {
	return func(c *cell, try func(*cell) bool) bool {
		c.set(name, rate)
		c.connect(try)
		began := time.Now()
		c.Publish(c.topic, pulsubtest.Numbered("m", 30)...)
		c.take(30)
		return time.Since(began) > 440*time.Millisecond
	}
}

func TestWhichClientsCountForAPolicy(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	other := srv.Replica()
	srv.CreateTopic("target", 0)
	// These stay at the replica that they were given to. The others are passed on to the topic's owner whole.
	apart := []string{"pattern", "worker", "deadletter", "workertopic"}
	for _, question := range policyQuestions {
		t.Run(question.name, func(t *testing.T) {
			t.Parallel()
			clients := map[string]func(*cell) bool{}
			if question.producing {
				maps.Copy(clients, producingClients)
			}
			if question.consuming {
				maps.Copy(clients, consumingClients)
			}
			for kind, try := range clients {
				places := map[string]*pulsubtest.Server{kind: srv}
				if slices.Contains(apart, kind) {
					places[kind+"-elsewhere"] = other
				}
				for name, via := range places {
					t.Run(name, func(t *testing.T) {
						t.Parallel()
						c := &cell{governed: newGoverned(t, srv, question.name+"-"+name, false), via: via, yes: slices.Contains(strings.Fields(question.yes), kind)}
						c.Stats(c.topic) // It makes srv the owner.
						require.Equal(t, c.yes, question.ask(c, try))
					})
				}
			}
		})
	}
}

func TestAConsumerThatComesBackKeepsItsEarlierDeadLetters(t *testing.T) {
	t.Parallel()
	c := &cell{governed: newGoverned(t, pulsubtest.Start(t), "letters", false)}
	c.Expect(204, "DELETE", c.subscription, nil)
	c.Publish(c.topic, "an earlier letter")
	c.set("inactiveTopicPolicies", `{"deleteWhileInactive":true,"maxInactiveDurationSeconds":600,"inactiveTopicDeleteMode":"delete_when_no_subscriptions"}`)
	socket := sockettest.Dial(t, socketAt(c.srv, "consumer", c.CreateTopic("source", 0), "/s?maxRedeliverCount=1&deadLetterTopic="+c.fullName()))
	pulsubtest.Eventually(t, "the topic is kept", func() bool { return !c.lapses("") })
	socket.Close()
	pulsubtest.Eventually(t, "the consumer has let go", func() bool { return c.lapses("") })
}

func TestAWorkerWaitsForRoomAmongTheProducers(t *testing.T) {
	w := newWorkerRig(t, false)
	topic := w.CreateTopic("orders", 0)
	w.Expect(204, "POST", topic+"/maxProducers", 1)
	first := sockettest.Dial(t, socketAt(w.Server, "producer", topic, ""))
	w.putPublisher(nil)
	require.Equal(t, workers.Running, w.status().State)
	require.Contains(t, w.Expect(503, "POST", workerPath+"/messages", publishBody("early")).Reason(), "max producers limit")
	first.Close()
	pulsubtest.Eventually(t, "it has started", func() bool { return w.Do("POST", workerPath+"/messages", publishBody("a")).Status == 200 })
}

func TestAWorkerStartsThoughItsErrorTopicHasNoRoom(t *testing.T) {
	w := newWorkerRig(t, false)
	failures := w.CreateTopic("failures", 0)
	w.Expect(204, "POST", failures+"/maxProducers", 1)
	sockettest.Dial(t, socketAt(w.Server, "producer", failures, ""))
	w.putPublisher(settings{"errorTopic": "persistent://public/default/failures"})
	w.Expect(200, "POST", workerPath+"/messages", publishBody("a"))
}
