package recovery_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/admin/recovery"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// deduplicated is a topic with deduplication on, and a backup of it after the ids 0 and 1.
type deduplicated struct {
	*pulsubtest.Server
	topic  string
	backup []byte
}

func startDeduplicated(t *testing.T) deduplicated {
	t.Helper()
	t.Parallel()
	d := deduplicated{Server: pulsubtest.Start(t, manual)}
	d.topic = d.CreateTopic("orders", 0, "s")
	d.Expect(204, "POST", "/admin/v2/namespaces/public/default/deduplication", "true")
	d.send("p", "", 0, 1)
	d.backup = d.Backup()
	return d
}

func sequenced(producer, prefix string, ids ...int) map[string]any {
	var messages []map[string]any
	for _, id := range ids {
		messages = append(messages, map[string]any{"payload": fmt.Sprint(prefix, id), "sequenceId": id})
	}
	return map[string]any{"producerName": producer, "messages": messages}
}

func (d deduplicated) send(producer, prefix string, ids ...int) {
	d.Expect(200, "POST", d.topic+"/messages", sequenced(producer, prefix, ids...))
}

func TestSequenceIDsRiseToWhatWasRecovered(t *testing.T) {
	d := startDeduplicated(t)
	d.send("p", "", 2, 3, 4)
	d.Restore(d.backup)
	require.EqualValues(t, 3, recoverOrders(d.Server).Messages)
	d.send("p", "", 4, 3, 5)
	drain(t, d.Server, d.topic, "s", "0", "1", "2", "3", "4", "5")
}

func TestAFailedPublishAndItsResendComeOnce(t *testing.T) {
	d := startDeduplicated(t)
	failPublish(d.Server, d.topic, sequenced("p", "", 2, 3))
	d.send("p", "", 2, 3, 4)
	d.Restore(d.backup)
	result := recoverOrders(d.Server)
	require.EqualValues(t, 3, result.Messages)
	require.Zero(t, result.Holes)
	require.Zero(t, recoverOrders(d.Server).Messages)
	drain(t, d.Server, d.topic, "s", "0", "1", "2", "3", "4")
}

func TestWhatIsResentBeforeTheRecoveryComesOnce(t *testing.T) {
	d := startDeduplicated(t)
	d.send("p", "", 2, 3, 4, 5)
	d.Restore(d.backup)
	d.send("p", "", 3)
	require.Zero(t, recoverOrders(d.Server).Holes)
	d.send("p", "", 5, 6)
	drain(t, d.Server, d.topic, "s", "0", "1", "2", "4", "5", "3", "6")
	require.Empty(t, survey(d.Server).Losses)
}

func TestWhatIsResentJustAfterTheReadingComesOnce(t *testing.T) {
	d := startDeduplicated(t)
	d.send("p", "", 2, 3)
	d.Restore(d.backup)
	read, resent := make(chan struct{}), make(chan struct{})
	noteRead := sync.OnceFunc(func() { close(read) })
	d.PubSub.Faults().Intercept("GetSubscription", func(context.Context, any) error { noteRead(); <-resent; return nil })
	wait := d.Go("POST", route, recovery.Request{Topic: "orders"})
	<-read
	d.send("p", "", 3, 4)
	close(resent)
	require.Equal(t, 200, wait().Status)
	pulsubtest.Eventually(t, "the topic is recovered", func() bool { return survey(d.Server).Unrecovered == 0 })
	drain(t, d.Server, d.topic, "s", "0", "1", "2", "3", "4")
}

func TestAProducerThatUsesItsIDsAgainLosesNothing(t *testing.T) {
	d := startDeduplicated(t)
	d.send("p", "", 2, 3, 4)
	d.Restore(d.backup)
	d.send("p", "new ", 2)
	recoverOrders(d.Server)
	d.send("p", "new ", 3)
	drain(t, d.Server, d.topic, "s", "0", "1", "2", "3", "4", "new 2", "new 3")
}

func TestCallersWithoutANameRepeatNobody(t *testing.T) {
	d := startDeduplicated(t)
	d.send("", "same ", 7)
	d.Restore(d.backup)
	d.send("", "same ", 7)
	recoverOrders(d.Server)
	drain(t, d.Server, d.topic, "s", "0", "1", "same 7", "same 7")
}
