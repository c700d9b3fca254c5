package handlers_test

import (
	"fmt"
	"testing"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// BenchmarkCursorCommands shows that no command's cost follows the size of the backlog.
func BenchmarkCursorCommands(b *testing.B) {
	srv := pulsubtest.Start(b)
	for _, backlog := range []int{1000, 1_000_000} {
		topic := srv.CreateTopic(fmt.Sprint("backlog-", backlog), 0, "s")
		subscription := topic + "/subscription/s"
		var places []string
		for range backlog / 1000 {
			places = append(places, positionOf(b, srv.Publish(topic, pulsubtest.Numbered("m", 1000)...)[0]))
		}
		rewind := func() { srv.Expect(204, "POST", subscription+"/resetcursor", "earliest") }
		for _, command := range []struct {
			name string
			run  func(b *testing.B, turn int)
		}{
			{"stats", func(b *testing.B, _ int) {
				b.StopTimer()
				srv.Publish(topic, "m") // Otherwise the reply is the one rendered before.
				srv.Expect(204, "POST", subscription+"/skip/1", nil)
				b.StartTimer()
				srv.Expect(200, "GET", topic+"/stats", nil)
			}},
			{"skip", func(b *testing.B, turn int) {
				b.StopTimer()
				rewind()
				b.StartTimer()
				srv.Expect(204, "POST", fmt.Sprint(subscription, "/skip/", backlog/2+turn*7919%(backlog/2)), nil)
			}},
			{"reset", func(_ *testing.B, turn int) {
				srv.Expect(204, "POST", subscription+"/resetcursor", places[turn*7919%len(places)])
			}},
		} {
			b.Run(fmt.Sprintf("%s/backlog=%d", command.name, backlog), func(b *testing.B) {
				rewind()
				for turn := 0; b.Loop(); turn++ {
					command.run(b, turn)
				}
			})
		}
	}
}
