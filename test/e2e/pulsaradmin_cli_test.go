//go:build java

package e2e_test

import (
	"encoding/json"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/stretchr/testify/require"
)

// TestJavaPulsarAdmin runs the real pulsar-admin. Set-up and most checks go through the Go client.
func TestJavaPulsarAdmin(t *testing.T) {
	t.Parallel()
	a := startAdminTarget(t)
	session := startAdminSession(t, a.url)
	require.Regexp(t, `^\d+\.\d+\.\d+`, adminCLI{t, a, session}.run("brokers version"))

	for name, test := range map[string]func(*testing.T, adminCLI){
		"1.x examples with v1 names":            cliExamplesWithV1Names,
		"1.x examples with the three-part name": cliExamplesWithThreePartName,
		"topics":                                cliTopics,
		"clusters, tenants and namespaces":      cliTenancy,
	} {
		t.Run(name, func(t *testing.T) { test(t, adminCLI{t, a, session}) })
	}
}

type adminCLI struct {
	t *testing.T
	adminTarget
	// session saves a JVM for each command, but takes no options of pulsar-admin itself. It may be nil.
	session *adminSession
}

// try runs pulsar-admin with the words of every part as its arguments.
func (c adminCLI) try(parts ...string) adminAnswer {
	line := strings.Join(parts, " ")
	if c.session != nil {
		return c.session.run(c.t, line)
	}
	output, err := exec.CommandContext(c.t.Context(), "../../scripts/real-pulsar", append([]string{"admin", c.url}, strings.Fields(line)...)...).CombinedOutput()
	return adminAnswer{OK: err == nil, Output: string(output)}
}

func (c adminCLI) run(parts ...string) string {
	c.t.Helper()
	answer := c.try(parts...)
	require.True(c.t, answer.OK, "pulsar-admin %v\n%s", parts, answer.Output)
	return answer.Output
}

func (c adminCLI) list(parts ...string) []string {
	c.t.Helper()
	return strings.Fields(c.run(parts...))
}

func (c adminCLI) decode(into any, parts ...string) {
	c.t.Helper()
	output := c.run(parts...)
	require.NoError(c.t, json.Unmarshal([]byte(output), into), output)
}

func (c adminCLI) refuses(reason string, parts ...string) {
	c.t.Helper()
	answer := c.try(parts...)
	require.False(c.t, answer.OK, "pulsar-admin %v", parts)
	require.Contains(c.t, answer.Output, reason)
}

func cliExamplesWithV1Names(t *testing.T, c adminCLI) {
	// The examples create no property, cluster or namespace, and on pulsub they need not.
	namespace := "my-property/my-cluster/my-namespace"
	if c.isPulsar {
		namespace = c.newTenant(t) + "/standalone/my-namespace"
		c.run("namespaces create", namespace)
	}
	topic := "persistent://" + namespace + "/my-topic"

	c.run("persistent create-partitioned-topic", topic, "--partitions 4")
	var metadata utils.PartitionedTopicMetadata
	c.decode(&metadata, "persistent get-partitioned-topic-metadata", topic)
	require.Equal(t, 4, metadata.Partitions)
	c.run("persistent update-partitioned-topic", topic, "--partitions 8")

	// Pulsar has no REST producer for v1 names, and no internal stats for a whole topic.
	published, inspected := 0, topic+"-partition-0"
	c.run("persistent create-subscription", topic, "--subscription my-subscription")
	if !c.isPulsar {
		published, inspected = 16, topic
		c.publish(t, topic, published)
	}
	require.Subset(t, c.list("persistent list", namespace), c.partitionNames(topic, 8))
	c.requireStats("persistent", topic, 8, published)
	c.requireInternalStats("persistent", inspected, published)

	c.run("persistent delete-partitioned-topic", topic)
	c.refuses("Topic "+topic+" not found", "persistent get-partitioned-topic-metadata", topic)
}

// As printed, the examples' name has three parts, which makes it a v2 name.
func cliExamplesWithThreePartName(t *testing.T, c adminCLI) {
	namespace := c.newTenant(t) + "/my-cluster-my-namespace"
	require.NoError(t, c.Namespaces().CreateNamespace(namespace))
	topic := "persistent://" + namespace + "/my-topic"

	c.run("persistent create-partitioned-topic", topic, "--partitions 4")
	c.run("persistent update-partitioned-topic", topic, "--partitions 8")
	var metadata utils.PartitionedTopicMetadata
	c.decode(&metadata, "persistent get-partitioned-topic-metadata", topic)
	require.Equal(t, 8, metadata.Partitions)

	c.run("persistent delete-partitioned-topic", topic)
	c.requireTopics(t, *succeeds(utils.GetTopicName(topic))(t), nil, nil)
}

func cliTopics(t *testing.T, c adminCLI) {
	name := c.newTopicName(t)
	topic := name.String()
	c.run("topics create-partitioned-topic", topic, "--partitions 2")
	c.run("topics create-subscription", topic, "--subscription my-subscription --messageId earliest")
	c.publish(t, topic, 6)

	require.ElementsMatch(t, c.partitionNames(topic, 2), c.list("topics list", name.GetTenant()+"/"+name.GetNamespace()))
	c.requireStats("topics", topic, 2, 6)
	c.requireInternalStats("topics", topic+"-partition-1", 3)
	c.refuses("can't be less than the current partitions 2", "topics update-partitioned-topic", topic, "--partitions 1")

	c.run("topics unsubscribe", topic, "--subscription my-subscription")
	require.Empty(t, succeeds(c.Subscriptions().List(name))(t))
}

func (c adminCLI) requireStats(group, topic string, partitions, backlog int) {
	c.t.Helper()
	stats := awaitCLIOutput(c, func(stats utils.PartitionedTopicStats) bool {
		return stats.Subscriptions["my-subscription"].MsgBacklog == int64(backlog)
	}, group, "partitioned-stats", topic, "--per-partition")
	require.Contains(c.t, stats.Subscriptions, "my-subscription")
	require.ElementsMatch(c.t, c.partitionNames(topic, partitions), slices.Collect(maps.Keys(stats.Partitions)))
	require.GreaterOrEqual(c.t, stats.StorageSize, int64(backlog*len("hello")))
}

func (c adminCLI) requireInternalStats(group, topic string, entries int) {
	c.t.Helper()
	stats := awaitCLIOutput(c, func(stats utils.PersistentTopicInternalStats) bool {
		return stats.NumberOfEntries == int64(entries)
	}, group, "stats-internal", topic)
	require.EqualValues(c.t, entries, stats.EntriesAddedCounter)
	require.Contains(c.t, stats.Cursors, "my-subscription")
}

// awaitCLIOutput repeats a command until its figures, which may be a second old, are current.
func awaitCLIOutput[T any](c adminCLI, isCurrent func(T) bool, parts ...string) T {
	c.t.Helper()
	var stats T
	pulsubtest.Eventually(c.t, "pulsar-admin shows current figures", func() bool {
		c.decode(&stats, parts...)
		return isCurrent(stats)
	})
	return stats
}

func cliTenancy(t *testing.T, c adminCLI) {
	require.Equal(t, []string{"ok"}, c.list("brokers healthcheck"))

	cluster, tenant := c.freshName("west"), c.freshName("shop")
	c.run("clusters create", cluster, "--url", c.url)
	require.Subset(t, c.list("clusters list"), []string{"standalone", cluster})
	require.NoError(t, c.Clusters().Delete(cluster))

	c.run("tenants create", tenant, "--admin-roles ops --allowed-clusters standalone")
	var stored utils.TenantData
	c.decode(&stored, "tenants get", tenant)
	require.Equal(t, utils.TenantData{AdminRoles: []string{"ops"}, AllowedClusters: []string{"standalone"}}, stored)

	bare, split, global := tenant+"/bare", tenant+"/split", tenant+"/global/shop"
	c.run("namespaces create", bare)
	c.run("namespaces create", split, "--clusters standalone --bundles 8")
	c.run("namespaces create", global, "--clusters standalone")
	require.ElementsMatch(t, []string{bare, split, global}, succeeds(c.Namespaces().GetNamespaces(tenant))(t))
	policies := succeeds(c.Namespaces().GetPolicies(split))(t)
	require.Equal(t, []string{"standalone"}, policies.ReplicationClusters)
	require.Equal(t, 8, policies.Bundles.NumBundles)
	c.refuses("The tenant still has active namespaces", "tenants delete", tenant)
}
