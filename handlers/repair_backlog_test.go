package handlers_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestHealthWarnsThatRestoringATopicGivesUpItsBacklog(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	srv.Publish(srv.CreateTopic("orders", 0, "s"), "waiting")
	newGoogleClient(t, srv).deleteTopic(srv.Resources("orders")[0].Topic)
	pulsubtest.Eventually(t, "health fails", func() bool { return srv.Do("GET", healthRoute, nil).Status == 503 })
	require.Contains(t, srv.Do("GET", healthRoute, nil).Reason(), "drain them first")
}
