package handlers_test

import (
	"context"
	"testing"
	"time"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/pulsubtest"
)

func TestALostIngestSubscriptionStartsBeforeTheOutageThatHidItsLoss(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	google := newGoogleClient(t, srv)
	topic := srv.CreateTopic("orders", 0)
	srv.Expect(204, "PUT", topic+"/properties", ingestOn)
	google.publish(srv.IngestTopic("orders"), &pubsub.Message{Data: []byte("stored")})
	pulsubtest.Eventually(t, "it is stored", func() bool { return srv.Stats(topic).MsgInCounter == 1 })
	srv.Shutdown()
	down := time.Now()
	google.deleteSubscription(srv.PubSub.SubscriptionNames()[0])
	srv.Restart()

	sought := make(chan time.Time, 1)
	srv.PubSub.Faults().Intercept("Seek", func(_ context.Context, request any) error {
		seek, _ := request.(*pubsubpb.SeekRequest)
		sought <- seek.GetTime().AsTime()
		return nil
	})
	srv.Expect(204, "POST", topic+"/createMissedPartitions", nil)
	require.WithinRange(t, <-sought, down.Add(-2*time.Hour), down.Add(-time.Hour))
}

func TestHealthWarnsThatRestoringATopicGivesUpItsBacklog(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	srv.Publish(srv.CreateTopic("orders", 0, "s"), "waiting")
	newGoogleClient(t, srv).deleteTopic(srv.Resources("orders")[0].Topic)
	pulsubtest.Eventually(t, "health fails", func() bool { return srv.Do("GET", healthRoute, nil).Status == 503 })
	require.Contains(t, srv.Do("GET", healthRoute, nil).Reason(), "drain them first")
}
