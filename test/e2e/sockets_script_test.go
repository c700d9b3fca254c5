package e2e_test

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/coder/websocket"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/testkit/sockettest"
)

// socketScript runs against pulsub and against Pulsar. NS/ stands for the path of its namespace.
var socketScript = []struct {
	title string
	play  func(*transcript)
}{
	{"Frames", playFrames},
	{"Refused upgrades", playRefusals},
	{"v1 names", playV1},
	{"Partitions and keys", playPartitions},
	{"The receiver queue and pull mode", playFlowControl},
	{"Failover", playFailover},
	{"Negative acknowledgement and dead letters", playDeadLetters},
	{"Ack timeout and delayed delivery", playTimers},
	{"Non-durable subscriptions and unsubscribe", playLeaving},
	{"Readers", playReaders},
	{"Several topics", playSeveralTopics},
}

const (
	producerOf = "/ws/v2/producer/NS/"
	consumerOf = "/ws/v2/consumer/NS/"
	readerOf   = "/ws/v2/reader/NS/"
	isEnd      = `{"type":"isEndOfTopic"}`
	sendA      = `{"payload":"YQ=="}`
	sendB      = `{"payload":"Yg=="}`
	sendC      = `{"payload":"Yw=="}`
)

// fill publishes three messages.
func (s *transcript) fill(topic string) {
	producer := s.open("producer", producerOf+topic)
	for _, frame := range []string{sendA, sendB, sendC} {
		producer.ask(frame)
	}
}

func playFrames(s *transcript) {
	consumer, producer := s.open("consumer", consumerOf+"frames/s"), s.open("producer", producerOf+"frames")
	for _, bad := range []string{
		`nope`, `{"payload":"aGk=","properties":[1],"context":"x"}`, `{"context":"x"}`, `{"payload":"!!","context":"x"}`,
		`{"payload":"aGk=","eventTime":"123","context":"x"}`, `{"payload":"aGk=","eventTime":"2020-01-02T03:04:05"}`,
	} {
		producer.ask(bad)
	}
	for _, good := range []string{
		`{"payload":"AP8="}`,
		`{"payload":"aGk","context":"c","key":"k","properties":{"a":"é<","n":1},"eventTime":"2020-01-02T03:04:05.600+02:00"}`,
		`{"payload":"","key":"","eventTime":"2020-01-02T03:04Z","context":5,"unknown":1}`,
		`{"payload":"aGk=","key":null,"properties":null,"context":"","replicationClusters":["standalone"]}`,
	} {
		producer.ask(good)
		consumer.ack(consumer.hear())
	}
	consumer.ask(isEnd)
	s.await("/admin/v2/NS/frames/stats", `"msgBacklog":0`, true)
	consumer.say(`nope`)
	consumer.hearEnd()
	// The write may fail, since the server does not read all of it.
	_ = producer.Conn.Write(s.t.Context(), websocket.MessageText, []byte(strings.Repeat("x", 1<<20+1)))
	producer.hearEnd()
}

func playRefusals(s *transcript) {
	s.open("producer", producerOf+"taken?producerName=p")
	s.open("consumer", consumerOf+"taken/s")
	for _, path := range []string{
		producerOf + "taken?producerName=p", consumerOf + "taken/s", consumerOf + "taken/s?subscriptionType=Shared",
		"/ws/v2/producer/persistent/TENANT/missing/t", "/ws/v2/consumer/persistent/TENANT/missing/t/s",
		"/ws/v3/consumer/s?topicsPattern=persistent://TENANT/ns/(",
	} {
		s.dial("another", path)
	}
	for _, query := range []string{"hashingScheme=x", "messageRoutingMode=x", "compressionType=x", "sendTimeoutMillis=-1", "initialSequenceId=x"} {
		s.dial("another", producerOf+"taken?"+query)
	}
	for _, query := range []string{
		"subscriptionType=shared", "subscriptionMode=x", "subscriptionInitialPosition=x", "receiverQueueSize=x", "receiverQueueSize=-1",
		"ackTimeoutMillis=5", "priorityLevel=-1", "maxRedeliverCount=0", "deadLetterTopic=x", "negativeAckRedeliveryDelay=-1",
	} {
		s.dial("another", consumerOf+"taken/other?"+query)
	}
	s.admin(http.MethodGet, producerOf+"taken", "")
	s.admin(http.MethodDelete, "/admin/v2/NS/taken", "")
	s.admin(http.MethodDelete, "/admin/v2/NS/taken/subscription/s", "")
}

func playV1(s *transcript) {
	const topic = "/persistent/TENANT/standalone/ns/old"
	consumer := s.open("consumer", "/ws/consumer"+topic+"/a+b%2Bc")
	s.open("producer", "/ws/producer"+topic).ask(sendA)
	consumer.ack(consumer.hear())
	s.open("reader", "/ws/reader"+topic+"?messageId=earliest").hear()
	s.await("/admin"+topic+"/subscriptions", `"a b+c"`, true)
}

func playPartitions(s *transcript) {
	s.admin(http.MethodPut, "/admin/v2/NS/keys/partitions", "7")
	consumer := s.open("consumer", consumerOf+"keys/s?subscriptionType=Key_Shared")
	for _, scheme := range []string{"JavaStringHash", "Murmur3_32Hash"} {
		producer := s.open("producer", producerOf+"keys?hashingScheme="+scheme)
		for _, key := range []string{"customer-42", "héllo😀"} {
			producer.ask(`{"payload":"YQ==","key":"` + key + `"}`)
			consumer.ack(consumer.hear())
		}
	}
	s.open("consumer of one", consumerOf+"keys-partition-3/one?subscriptionInitialPosition=Earliest").hear()
	s.open("reader of one", readerOf+"keys-partition-6?messageId=earliest").hear()
}

func playFlowControl(s *transcript) {
	s.fill("flow")
	pushed := s.open("pushed", consumerOf+"flow/pushed?receiverQueueSize=2&subscriptionInitialPosition=Earliest")
	first := pushed.hear()
	pushed.hear()
	pushed.hearNothing()
	pushed.ack(first)
	pushed.hear()

	pulling := s.open("pulling", consumerOf+"flow/pulling?pullMode=true&receiverQueueSize=1&subscriptionInitialPosition=Earliest")
	pulling.hearNothing()
	first = pulling.ask(`{"type":"permit","permitMessages":2}`)
	pulling.hear()
	pulling.ack(first)
	pulling.hearNothing()
	pulling.ask(`{"type":"permit","permitMessages":1}`)
	pulling.say(`{"type":"permit"}`)
	pulling.hearEnd()

	s.open("late", consumerOf+"flow/late").hearNothing()
}

func playFailover(s *transcript) {
	const path = consumerOf + "failover/s?subscriptionType=Failover"
	active, standby := s.open("consumer", path), s.open("consumer", path)
	producer := s.open("producer", producerOf+"failover")
	producer.ask(sendA)
	// Which of them is active is the server's choice.
	pulsubtest.Eventually(s.t, "one has the message", func() bool { return len(active.Frames)+len(standby.Frames) > 0 })
	if len(active.Frames) == 0 {
		active, standby = standby, active
	}
	active.name, standby.name = "active", "standby"
	active.ack(active.hear())
	standby.hearNothing()
	s.await("/admin/v2/NS/failover/stats", `"msgBacklog":0`, true)
	active.leave()
	producer.ask(sendB)
	standby.hear()
}

func playDeadLetters(s *transcript) {
	const retries = "&negativeAckRedeliveryDelay=100&maxRedeliverCount=1"
	s.admin(http.MethodPut, "/admin/v2/NS/poison/partitions", "3")
	shared := s.open("shared", consumerOf+"poison/s?subscriptionType=Shared"+retries)
	keyed := s.open("keyed", consumerOf+"poison/k?subscriptionType=Key_Shared&deadLetterTopic=persistent://TENANT/ns/graves"+retries)
	s.open("producer", producerOf+"poison").ask(`{"payload":"YQ==","key":"hello","properties":{"a":"b"},"eventTime":"2020-01-02T03:04:05Z"}`)
	for i, topic := range []string{"poison-s-DLQ", "graves"} {
		consumer := []party{shared, keyed}[i]
		consumer.nack(consumer.hear())
		consumer.nack(consumer.hear())
		s.await("/admin/v2/persistent/TENANT/ns", topic, true)
		s.open("reader", readerOf+topic+"?messageId=earliest").hear()
		consumer.hearNothing()
	}
	s.await("/admin/v2/NS/poison-partition-1/stats", `"msgBacklog":1`, false)
}

func playTimers(s *transcript) {
	consumer := s.open("consumer", consumerOf+"timers/s?subscriptionType=Shared&ackTimeoutMillis=1000")
	producer := s.open("producer", producerOf+"timers")
	producer.ask(sendA)
	consumer.hear()
	consumer.ack(consumer.hear())

	shared := s.open("shared", consumerOf+"delays/shared?subscriptionType=Shared")
	exclusive := s.open("exclusive", consumerOf+"delays/exclusive")
	producer = s.open("producer", producerOf+"delays")
	producer.ask(`{"payload":"YQ==","deliverAfterMs":3600000}`)
	producer.ask(`{"payload":"Yg==","deliverAt":4102444800000,"deliverAfterMs":2000}`)
	producer.ask(sendC)
	shared.hear()
	shared.hear()
	shared.hearNothing()
	exclusive.hear()
}

func playLeaving(s *transcript) {
	const subscriptions = "/admin/v2/NS/leaving/subscriptions"
	passing := s.open("passing", consumerOf+"leaving/passing?subscriptionMode=NonDurable")
	s.open("producer", producerOf+"leaving").ask(sendA)
	passing.hear()
	s.await(subscriptions, "passing", true)
	passing.leave()
	s.await(subscriptions, "passing", false)

	const shared = consumerOf + "leaving/shared?subscriptionType=Shared"
	first, second := s.open("first", shared), s.open("second", shared)
	first.say(`{"type":"unsubscribe"}`)
	first.hearEnd()
	s.await(subscriptions, "shared", true)
	second.leave()

	alone := s.open("alone", consumerOf+"leaving/alone")
	alone.say(`{"type":"unsubscribe"}`)
	s.await(subscriptions, "alone", false)
	alone.ask(isEnd)
}

func playReaders(s *transcript) {
	latest := s.open("latest", readerOf+"read")
	s.open("keeper", consumerOf+"read/keeper?pullMode=true") // Pulsar keeps only what a subscription needs.
	s.fill("read")
	latest.hear()

	earliest := s.open("earliest", readerOf+"read?messageId=earliest&receiverQueueSize=1")
	first := earliest.hear()
	earliest.ask(isEnd)
	earliest.hearNothing()
	earliest.ask(`{}`)

	after := s.open("after the first", readerOf+"read?messageId=#"+escapeID(first))
	after.ack(after.hear())
	last := after.hear()
	after.ask(isEnd)
	after.say(`nope`)
	after.hearEnd()
	s.open("after the last", readerOf+"read?messageId=#"+escapeID(last)).hearNothing()
	s.open("late", readerOf+"read?messageId=latest").hearNothing()
}

func escapeID(frame sockettest.Frame) string { return url.QueryEscape(frame.MessageID) }

func playSeveralTopics(s *transcript) {
	const in = "persistent://TENANT/ns/"
	s.admin(http.MethodPut, "/admin/v2/NS/many-b/partitions", "3")
	listed := s.open("listed", "/ws/v3/consumer/listed?topics="+in+"many-a,"+in+"many-b"+
		"&subscriptionType=Shared&receiverQueueSize=1&negativeAckRedeliveryDelay=100&maxRedeliverCount=1")
	matching := s.open("matching", "/ws/v3/consumer/matching?topicsPattern="+in+"many-[a-c]&subscriptionInitialPosition=Earliest")

	s.open("producer", producerOf+"many-a").ask(sendA)
	first := listed.hear()
	matching.ack(matching.hear())
	s.open("producer", producerOf+"many-b").ask(`{"payload":"Yg==","key":"hello"}`)
	matching.ack(matching.hear())
	listed.hearNothing()
	listed.ack(first)
	listed.nack(listed.hear())
	listed.nack(listed.hear())
	s.await("/admin/v2/persistent/TENANT/ns", "many-a-listed-DLQ", true)
	s.open("reader", readerOf+"many-a-listed-DLQ?messageId=earliest").hear()

	s.open("producer", producerOf+"many-c").ask(sendC)
	matching.ack(matching.hear())
	s.await("/admin/v2/NS/many-a/stats", `"msgBacklog":1`, false)
	listed.ask(isEnd)
	listed.say(`{"type":"unsubscribe"}`)
	s.await("/admin/v2/NS/many-a/subscriptions", "listed", false)
	s.await("/admin/v2/NS/many-b/subscriptions", "listed", false)
}
