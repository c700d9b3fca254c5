package handlers_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/pulsar/policy"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// Pulsar 4.0.7 gives each of these values back as it was sent.
var createdPolicies = map[string]string{
	"set": `{"allowed_clusters":["standalone"],"deduplicationEnabled":true,"message_ttl_in_seconds":80,"subscription_expiration_time_minutes":9,
		"topicDispatchRate":{"standalone":{"dispatchThrottlingRateInMsg":1,"dispatchThrottlingRateInByte":2000,"relativeToPublishRate":false,"ratePeriodInSecond":3}},
		"clusterSubscribeRate":{"standalone":{"subscribeThrottlingRatePerConsumer":4,"ratePeriodInSecond":5}},
		"publishMaxMessageRate":{"standalone":{"publishThrottlingRateInMsg":6,"publishThrottlingRateInByte":7000}},
		"persistence":{"bookkeeperEnsemble":1,"bookkeeperWriteQuorum":1,"bookkeeperAckQuorum":1,"managedLedgerMaxMarkDeleteRate":2.0},
		"autoTopicCreationOverride":{"allowAutoTopicCreation":true,"topicType":"partitioned","defaultNumPartitions":2},
		"autoSubscriptionCreationOverride":{"allowAutoSubscriptionCreation":false},"retention_policies":{"retentionTimeInMinutes":10,"retentionSizeInMB":11},
		"delayed_delivery_policies":{"tickTime":500,"active":true,"maxDeliveryDelayInMillis":0},"subscription_auth_mode":"Prefix",
		"inactive_topic_policies":{"inactiveTopicDeleteMode":"delete_when_no_subscriptions","maxInactiveDurationSeconds":600,"deleteWhileInactive":true},
		"max_producers_per_topic":12,"max_consumers_per_topic":13,"max_consumers_per_subscription":14,"max_unacked_messages_per_consumer":15,
		"max_unacked_messages_per_subscription":16,"max_subscriptions_per_topic":17,"compaction_threshold":18,"offload_threshold":19,
		"offload_threshold_in_seconds":20,"offload_deletion_lag_ms":21,"max_topics_per_namespace":22,"deduplicationSnapshotIntervalSeconds":23,
		"schema_auto_update_compatibility_strategy":"Full","schema_compatibility_strategy":"BACKWARD","is_allow_auto_update_schema":false,
		"schema_validation_enforced":true,"subscription_types_enabled":["Shared"],"dispatcherPauseOnAckStatePersistentEnabled":true}`,
	"zeros": `{"deduplicationEnabled":false,"message_ttl_in_seconds":0,"subscription_expiration_time_minutes":0,"max_producers_per_topic":0,
		"max_consumers_per_topic":0,"max_consumers_per_subscription":0,"max_unacked_messages_per_consumer":0,"max_unacked_messages_per_subscription":0,
		"max_subscriptions_per_topic":0,"compaction_threshold":0,"offload_threshold":0,"offload_threshold_in_seconds":0,"offload_deletion_lag_ms":0,
		"max_topics_per_namespace":0,"deduplicationSnapshotIntervalSeconds":0,"dispatcherPauseOnAckStatePersistentEnabled":false,
		"is_allow_auto_update_schema":true,"schema_validation_enforced":false,"subscription_auth_mode":"None","subscription_types_enabled":[],
		"schema_compatibility_strategy":"UNDEFINED"}`,
}

func TestANamespaceReadsBackWhatItWasCreatedWith(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	for name, body := range createdPolicies {
		namespace := "/admin/v2/namespaces/public/" + name
		srv.Expect(204, "PUT", namespace, body)
		var sent, shown map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(body), &sent))
		srv.JSON("GET", namespace, nil, &shown)
		for _, p := range policy.Table {
			value := sent[p.Key]
			if value == nil {
				continue
			}
			require.JSONEq(t, string(value), string(shown[p.Key]), p.Key)
			var perCluster struct{ Standalone json.RawMessage }
			if json.Unmarshal(value, &perCluster) == nil && perCluster.Standalone != nil {
				value = perCluster.Standalone
			}
			require.JSONEq(t, string(value), srv.Expect(200, "GET", namespace+"/"+p.NamespacePath, nil).Body, p.NamespacePath)
			delete(sent, p.Key)
		}
		require.Empty(t, sent)
	}
}

func TestOnlyPartitionsShowADeduplicationStatus(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	var whole struct {
		DeduplicationStatus *string
		Partitions          map[string]struct{ DeduplicationStatus string }
	}
	srv.JSON("GET", srv.CreateTopic("orders", 1)+"/partitioned-stats", nil, &whole)
	require.Nil(t, whole.DeduplicationStatus)
	require.Equal(t, "Disabled", whole.Partitions["persistent://public/default/orders-partition-0"].DeduplicationStatus)
}
