package handlers_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/control/client"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/testkit/sockettest"
	"github.com/pulsub/pulsub/internal/workers/pipe"
)

const (
	// oddEventTime is beyond what RFC 3339 can spell.
	oddEventTime, oddEventMillis = "+12345-01-02T03:04:05.678Z", 327_403_479_845_678
)

// shown is a message as any way out gives it. The payload names its way in.
type shown struct {
	MessageID, Payload, Key, EventTime, ProducerName string
	PayloadBase64                                    []byte
	Properties                                       map[string]string
}

func shownOf(e *pulsar.Entry) shown {
	return shown{Payload: string(e.Payload), Key: e.Key, Properties: e.Properties, EventTime: pulsar.FormatEventTime(e.EventTime), ProducerName: e.Producer}
}

// oddMessages puts messages that Pub/Sub's attributes cannot hold on the topic orders, and takes them off.
type oddMessages struct {
	*pulsubtest.Server
	t             *testing.T
	topic         string
	key, producer string
	properties    map[string]string
	hooked        chan []byte
	want          map[string]shown
}

func (o *oddMessages) body(way string) settings {
	return settings{"payload": way, "key": o.key, "properties": o.properties, "eventTime": oddEventMillis}
}

func (o *oddMessages) message(way string) *pulsar.Message {
	return &pulsar.Message{Payload: []byte(way), Key: o.key, HasKey: true, Properties: o.properties, EventTime: time.UnixMilli(oddEventMillis)}
}

func (o *oddMessages) dial(rest string) *sockettest.Socket {
	role, rest, _ := strings.Cut(rest, "/")
	return sockettest.Dial(o.t, o.URL+"/ws/v2/"+role+"/persistent/public/default/"+rest)
}

func (o *oddMessages) worker(name string, spec settings) string {
	o.Expect(204, "PUT", workersPath+"/"+name, spec)
	return workersPath + "/" + name
}

// source makes another topic with one such message.
func (o *oddMessages) source(way string) string {
	o.Expect(200, "POST", o.CreateTopic(way, 0, "s")+"/messages", settings{"messages": []any{o.body(way)}})
	return inDefault + way
}

// waysIn publish one message each, and change want where the way has more or less than the others.
var waysIn = map[string]func(o *oddMessages, way string, want *shown){
	"rest": func(o *oddMessages, way string, want *shown) {
		message := o.body(way)
		message["sequenceId"], want.ProducerName = 1, o.producer
		o.Expect(200, "POST", o.topic+"/messages", settings{"producerName": o.producer, "messages": []any{message}})
	},
	"rest-with-enveloped": func(o *oddMessages, way string, want *shown) {
		message := o.body(way)
		delete(message, "eventTime")
		message["eventTimeUnix"], want.EventTime = []int{-1, 5000}, "1969-12-31T23:59:59.000005Z"
		require.Empty(o.t, o.Expect(200, "POST", o.topic+"/messages?enveloped=true", settings{"messages": []any{message}}).Header.Get("Warning"))
	},
	"socket": func(o *oddMessages, way string, want *shown) {
		want.ProducerName = "s" + o.producer
		socket := o.dial("producer/orders?producerName=" + url.QueryEscape(want.ProducerName))
		socket.Send(settings{"payload": []byte(way), "key": o.key, "properties": o.properties, "eventTime": oddEventTime})
		require.Empty(o.t, socket.Next().ErrorMsg)
		socket.Close()
	},
	"command-line-and-replicas": func(o *oddMessages, way string, _ *shown) {
		remote := client.New(o.URL)
		defer remote.Close()
		topic, _ := pulsar.ParseTopic(inDefault + "orders")
		_, err := remote.Publish(o.t.Context(), &pulsar.Publication{Topic: topic, Messages: []*pulsar.Message{o.message(way)}})
		require.NoError(o.t, err)
	},
	"spark": func(o *oddMessages, way string, want *shown) {
		want.ProducerName = o.producer
		o.Expect(204, "POST", "/pulsub/v1/ranges/messages?topic="+inDefault+"orders&producerName="+url.QueryEscape(o.producer), framed(o.message(way)))
	},
	"publish-worker": func(o *oddMessages, way string, _ *shown) {
		worker := o.worker(way, settings{"kind": "publish", "topic": inDefault + "orders"})
		require.NotContains(o.t, o.Expect(200, "POST", worker+"/messages", settings{"messages": []any{o.body(way)}}).Body, "KeyError")
	},
	"forwarding": func(o *oddMessages, way string, _ *shown) {
		o.worker(way, settings{"kind": "consume", "topic": o.source(way), "subscription": "s", "targetTopic": inDefault + "orders"})
	},
	"worker-dead-letter": func(o *oddMessages, way string, want *shown) {
		o.Expect(204, "POST", o.CreateTopic("narrow", 0)+"/maxMessageSize", 1)
		want.Properties["REAL_TOPIC"] = o.source(way)
		o.worker(way, settings{"kind": "consume", "topic": inDefault + way, "subscription": "s", "targetTopic": inDefault + "narrow", "deadLetterTopic": inDefault + "orders"})
	},
	"socket-dead-letter": func(o *oddMessages, way string, want *shown) {
		want.Properties["REAL_TOPIC"] = o.source(way)
		socket := o.dial("consumer/" + way + "/s?maxRedeliverCount=1&negativeAckRedeliveryDelay=0&deadLetterTopic=orders")
		socket.Nack(socket.Next())
		socket.Nack(socket.Next())
	},
	"ingest": func(o *oddMessages, way string, want *shown) {
		*want = shown{Payload: way, Key: "k", Properties: numberedProperties(100, 256, 1024)}
		o.Expect(204, "PUT", o.topic+"/properties", ingestOn)
		newGoogleClient(o.t, o.Server).publish(o.IngestTopic("orders"), &pubsub.Message{Data: []byte(way), OrderingKey: "k", Attributes: want.Properties})
	},
}

// gather asks until it has a message of each way in.
func (o *oddMessages) gather(next func() []shown) (all []shown) {
	pulsubtest.Eventually(o.t, "all have come", func() bool {
		all = append(all, next()...)
		return len(all) >= len(o.want)
	})
	return all
}

func (o *oddMessages) page(method, path string) []shown {
	var page struct{ Messages []shown }
	o.JSON(method, path, nil, &page)
	return page.Messages
}

func (o *oddMessages) search() []shown {
	return o.page("GET", "/pulsub/v1/messages?from=earliest&topic="+inDefault+"orders")
}

func (o *oddMessages) fromHeaders(path string) []shown {
	reply := o.Expect(200, "GET", o.topic+path, nil)
	header := func(name string) string { return reply.Header.Get("X-Pulsar-" + name) }
	m := shown{Payload: reply.Body, Key: header("partition-key"), EventTime: header("event-time")}
	require.NoError(o.t, json.Unmarshal([]byte(header("PROPERTY")), &m.Properties))
	var producer []byte
	require.NoError(o.t, json.Unmarshal(fmt.Appendf(nil, "%q", reply.Header.Get("X-Pulsub-Producer-Name-Base64")), &producer))
	m.ProducerName = string(producer)
	return []shown{m}
}

func (o *oddMessages) fromSocket(rest string) []shown {
	socket := o.dial(rest)
	return o.gather(func() []shown {
		frame, m := socket.Next(), shown{}
		require.NoError(o.t, json.Unmarshal(frame.Raw, &m))
		m.Payload = string(frame.Payload)
		m.ProducerName = o.want[m.Payload].ProducerName // Pulsar's frames have none.
		return []shown{m}
	})
}

var waysOut = map[string]func(o *oddMessages) []shown{
	"receive": func(o *oddMessages) []shown {
		return o.gather(func() []shown { return o.page("POST", o.topic+"/subscription/receive/receive?wait=1") })
	},
	"consumer": func(o *oddMessages) []shown { return o.fromSocket("consumer/orders/consumer") },
	"reader":   func(o *oddMessages) []shown { return o.fromSocket("reader/orders?messageId=earliest") },
	"search":   (*oddMessages).search,
	"peek": func(o *oddMessages) (all []shown) {
		for place := range len(o.want) {
			all = append(all, o.fromHeaders(fmt.Sprintf("/subscription/peek/position/%d", place+1))...)
		}
		return all
	},
	"get-by-id": func(o *oddMessages) (all []shown) {
		for _, found := range o.search() {
			id := pulsubtest.ParseID(o.t, found.MessageID)
			all = append(all, o.fromHeaders(fmt.Sprintf("/ledger/%d/entry/%d", id.Ledger, id.Entry))...)
		}
		return all
	},
	"worker": func(o *oddMessages) []shown {
		worker := o.worker("receiving", settings{"kind": "consume", "topic": inDefault + "orders", "subscription": "worker", "acknowledge": "immediate"})
		return o.gather(func() []shown { return o.page("POST", worker+"/receive?wait=1") })
	},
	"webhook": func(o *oddMessages) []shown {
		o.worker("hooking", settings{"kind": "consume", "topic": inDefault + "orders", "subscription": "webhook", "webhook": "hook"})
		return o.gather(func() (some []shown) {
			for range len(o.hooked) {
				some = append(some, shown{})
				require.NoError(o.t, json.Unmarshal(<-o.hooked, &some[len(some)-1]))
			}
			return some
		})
	},
	"command-line-and-replicas": func(o *oddMessages) []shown {
		remote := client.New(o.URL)
		defer remote.Close()
		topic, _ := pulsar.ParseTopic(inDefault + "orders")
		return o.gather(func() (some []shown) {
			batch, err := remote.Receive(o.t.Context(), topic, "command-line-and-replicas", pulsar.ReceiveRequest{Max: 100, Wait: time.Second, Deadline: time.Minute})
			require.NoError(o.t, err)
			for _, delivery := range batch.Deliveries {
				some = append(some, shownOf(delivery.Entry))
			}
			return some
		})
	},
	"sub": func(o *oddMessages) (all []shown) { // Spark's
		r := ranger{Client: o.Client, t: o.t, topic: inDefault + "orders"}
		offsets := r.offsets("")
		for _, entry := range r.read(0, offsets.Cursor[0], offsets.Latest[0]) {
			entry.Producer = o.want[string(entry.Payload)].ProducerName // Its rows have none.
			all = append(all, shownOf(&entry))
		}
		return all
	},
}

func TestAMessageBeyondGooglesAttributesComesWholeFromEveryWayInToEveryWayOut(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"pubsub", "lite"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			o := &oddMessages{t: t, key: strings.Repeat("k", 2000), producer: "☃", properties: numberedProperties(120, 5, 5), hooked: make(chan []byte, 100), want: map[string]shown{}}
			for range 200 {
				o.producer += rand.Text() // Postgres would compress a repeated letter to fit its index.
			}
			o.properties[strings.Repeat("n", 300)], o.properties["long"] = "v", strings.Repeat("é", 1500)
			hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
				body, _ := io.ReadAll(request.Body)
				o.hooked <- body
			}))
			t.Cleanup(hook.Close)
			o.Server = pulsubtest.Start(t, func(options *server.Options) {
				options.Site.Kind, options.Webhooks = kind, map[string]pipe.Webhook{"hook": {URL: hook.URL}}
			})
			o.topic = o.CreateTopic("orders", 0, "receive", "consumer", "peek", "worker", "webhook", "command-line-and-replicas", "sub")
			o.Expect(204, "POST", o.topic+"/deduplicationEnabled", true)
			for way, publish := range waysIn {
				if want := (shown{Payload: way, Key: o.key, Properties: maps.Clone(o.properties), EventTime: oddEventTime}); way != "ingest" || kind == "pubsub" {
					publish(o, way, &want)
					o.want[way] = want
				}
			}
			pulsubtest.Eventually(t, "all are stored, and none will be again", func() bool {
				for _, way := range []string{"forwarding", "worker-dead-letter", "socket-dead-letter"} {
					if o.Stats(pulsubtest.Namespace + "/" + way).Subscriptions["s"].MsgBacklog > 0 {
						return false
					}
				}
				return o.Stats(o.topic).MsgInCounter == int64(len(o.want))
			})
			o.Shutdown() // What follows is read from the backend, not from the cache.
			o.Restart()

			for out, read := range waysOut {
				got := read(o)
				require.Len(t, got, len(o.want), out)
				for _, m := range got {
					in := m.Payload + string(m.PayloadBase64)
					want, known := o.want[in]
					maps.DeleteFunc(m.Properties, func(name, _ string) bool { return pulsar.IsOriginProperty(name) && name != "REAL_TOPIC" })
					assert.True(t, known && m.Key == want.Key && maps.Equal(m.Properties, want.Properties), "key or properties, from %.40s to %s", in, out)
					assert.True(t, want.ProducerName == "" || want.ProducerName == m.ProducerName, "the producer, from %.40s to %s", in, out)
					assert.Equal(t, want.EventTime, m.EventTime, "from %.40s to %s", in, out)
				}
			}
		})
	}
}

func TestAGoogleTopicGetsTheEventTimeAndADeadLetterThereItsOrigin(t *testing.T) {
	w := newWorkerRig(t, true)
	topic := w.CreateTopic("orders", 0, "s")
	w.Expect(200, "POST", topic+"/messages", settings{"messages": []settings{
		{"payload": "timed", "eventTime": -5}, {"payload": "many", "key": "k", "properties": numberedProperties(101, 4, 1)},
	}})
	w.put(settings{"kind": "consume", "topic": inDefault + "orders", "subscription": "s"}, settings{"targetTopic": w.create("copies"), "deadLetterTopic": w.create("dead")})
	require.Equal(t, map[string]string{"pulsub.event": "-5"}, w.read("copies", 1)[0].Properties)
	letter := w.read("dead", 1)[0]
	require.Equal(t, []string{"many", "k", inDefault + "orders"}, []string{letter.Payload, letter.Key, letter.Properties["REAL_TOPIC"]})
	require.NotEmpty(t, letter.Properties["pulsub.envelope"])
}
