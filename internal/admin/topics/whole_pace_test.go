package topics_test

import (
	"testing"

	pb "cloud.google.com/go/pubsublite/apiv1/pubsublitepb"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/backend/lite"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// atLitesPace makes a topic quickly, and hands it to a server that is paced as on Google.
func atLitesPace(t *testing.T, subscriptions int) (r *liteRig, topic string) {
	t.Helper()
	unpaced := startOnLite(t)
	topic = unpaced.CreateTopic("orders", 1, pulsubtest.Numbered("s", subscriptions)...)
	unpaced.Shutdown()
	return newLiteRig(t, unpaced.Replica(func(o *server.Options) { o.Site.AdminCallsPerMinute = lite.Quota })), topic
}

func TestADeleteThatNeedsMoreThanABurstOfCallsFinishes(t *testing.T) {
	t.Parallel()
	r, topic := atLitesPace(t, 90)
	r.Expect(204, "DELETE", topic+"/partitions", nil)
	pulsubtest.Eventually(t, "nothing is left at Lite", func() bool { return len(r.held()) == 0 })
}

func TestARepairThatNeedsMoreThanABurstOfCallsFinishes(t *testing.T) {
	t.Parallel()
	r, topic := atLitesPace(t, 45)
	before := r.held()
	for _, lost := range r.Resources("orders")[0].Subscriptions {
		require.NoError(t, r.admin.DeleteSubscription(t.Context(), &pb.DeleteSubscriptionRequest{Name: lost}))
	}
	r.Expect(204, "POST", topic+"/createMissedPartitions", nil)
	require.ElementsMatch(t, before, r.held())
}
