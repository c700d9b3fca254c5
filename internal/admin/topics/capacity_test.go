package topics_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/admin/topics"
	"github.com/pulsub/pulsub/internal/backend"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func (r *liteRig) capacity(name string) (capacity topics.Capacity) {
	r.t.Helper()
	r.JSON("GET", capacityOf(name), nil, &capacity)
	return capacity
}

func TestCapacityChangesOnlyWhatIsNamed(t *testing.T) {
	t.Parallel()
	r := startOnLite(t)
	r.CreateTopic("orders", 2)
	route := capacityOf("persistent://public/default/orders")
	require.JSONEq(t, `{"publishMiBPerSec":4,"subscribeMiBPerSec":8,"storageGiB":30,"backlogQuotaBytes":0,"storageQuotaByteLimit":32212254720,
		"publishQuotaUtilization":0,"subscribeQuotaUtilization":0}`, r.Expect(200, "GET", route, nil).Body)

	other := r.Replica()
	other.Expect(200, "PUT", route, "\xef\xbb\xbf"+`{"publishMiBPerSec":16.0}`+"\r\n")
	read := r.Expect(200, "POST", route, `{"storageGiB":100}`).Body
	require.NotEmpty(t, r.Expect(200, "PUT", route, strings.Replace(read, `"subscribeMiBPerSec":8`, `"subscribeMiBPerSec":5`, 1)).Header.Get("Warning"))

	writes := r.adminWrites()
	r.Expect(200, "PUT", route, `{"storageGiB":100}`)
	for body, reason := range map[string]string{
		`{"publishMiBPerSec":3}`:                        "from 4 to 16",
		`{"publishMiBPerSec":17}`:                       "from 4 to 16",
		`{"publishMiBPerSec":4.5}`:                      "whole number from 4 to 16",
		`{"publishMiBPerSec":"many"}`:                   "4 to 16",
		`{"publishMiBPerSec":8,"subscribeMiBPerSec":0}`: "from 4 to 32",
		`{"subscribeMiBPerSec":33}`:                     "from 4 to 32",
		`{"storageGiB":29}`:                             "from 30",
		`{"storageGiB":1e300}`:                          "from 30",
		`{"publishMBPerSec":8}`:                         `unknown field "publishMBPerSec"`,
		`{}`:                                            "at least one of",
	} {
		require.Contains(t, r.Expect(400, "PUT", route, body).Reason(), reason, body)
	}
	r.Expect(412, "PUT", capacityOf("orders-partition-1"), `{"storageGiB":40}`)
	r.Expect(404, "GET", capacityOf("missing"), nil)
	require.Equal(t, writes, r.adminWrites())

	require.Equal(t, backend.Capacity{PublishMiBPerSec: 16, SubscribeMiBPerSec: 5, StorageGiB: 100}, r.capacity("orders").Capacity)
	lite := r.liteTopic("orders")
	require.EqualValues(t, 16, lite.GetPartitionConfig().GetCapacity().GetPublishMibPerSec())
	require.EqualValues(t, 5, lite.GetPartitionConfig().GetCapacity().GetSubscribeMibPerSec())
	require.Equal(t, int64(100<<30), lite.GetRetentionConfig().GetPerPartitionBytes())
}

func TestTheWarningFiguresAreThoseOfTheFullestPartition(t *testing.T) {
	t.Parallel()
	r := startOnLite(t)
	topic := r.CreateTopic("orders", 2, "billing")
	r.Publish(partition(topic, 0), strings.Repeat("x", 1000))
	r.Publish(partition(topic, 1), strings.Repeat("x", 3000))
	require.Equal(t, int64(3000), *r.capacity("orders").BacklogQuotaBytes)
	require.Equal(t, int64(1000), *r.capacity("orders-partition-0").BacklogQuotaBytes)

	r.consume(topic, "billing", 2)
	require.Zero(t, *r.capacity("orders").BacklogQuotaBytes)
	pulsubtest.Eventually(t, "the traffic shows", func() bool {
		figures := r.capacity("orders")
		return *figures.PublishQuotaUtilization > 0 && *figures.SubscribeQuotaUtilization > 0
	})
	require.Less(t, *r.capacity("orders").PublishQuotaUtilization, 0.01)

	r.CreateDirect(topic, "spark")
	require.Nil(t, r.capacity("orders").SubscribeQuotaUtilization)

	// With its admin service down, Lite cannot be what answers.
	r.PubSub.Faults().Intercept("lite.GetTopic", refuse)
	require.Equal(t, backend.DefaultCapacity, r.capacity("orders").Capacity)
}

func TestATopicOnPubSubHasNoCapacity(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t, pulsubtest.ReconcileOften)
	srv.CreateTopic("orders", 0)
	require.Contains(t, srv.Expect(412, "GET", capacityOf("orders"), nil).Reason(), "is on Pub/Sub")
	require.Contains(t, srv.Expect(412, "PUT", capacityOf("orders"), `{"storageGiB":40}`).Reason(), "is on Pub/Sub")
}
