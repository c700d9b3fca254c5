package handlers

import (
	"regexp"
	"strings"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// unserved are Pulsar's routes that pulsub does not answer. A 404 would read as "not set" to Terraform,
// and as "no such topic" to a script, so they are a 501.
var unserved = func() []unservedRoute {
	const (
		admin     = `^/admin(/v2|/v3)?`
		topic     = `^/admin(/v2/persistent(/[^/]+){3}|/persistent(/[^/]+){4})`
		namespace = `^/admin(/v2/namespaces(/[^/]+){2}|/namespaces(/[^/]+){3})`
		notYet    = " are not supported yet"
	)
	words := func(list string) string { return "/(" + strings.Join(strings.Fields(list), "|") + ")(/|$)" }
	route := func(pattern, reason string) unservedRoute { return unservedRoute{regexp.MustCompile(pattern), reason} }
	return []unservedRoute{
		route(admin+`/non-persistent/|^/(topics|ws(/v2)?/[a-z]+)/non-persistent/`, "Non-persistent topics are not supported: every topic is persistent"),
		route(admin+words("schemas"), "Schemas are not supported"),
		route(admin+words("transactions"), "Transactions are not supported"),
		route(admin+words("functions sources sinks packages worker worker-stats"), "Functions and connectors are not supported"),
		route(admin+words("bookies broker-stats resource-quotas resourcegroups"), "Bookies, load reports and resource quotas mean nothing on Google"),
		route(admin+`/brokers(/|$)|^/lookup/`, "Lookups and the other broker routes"+notYet),
		route(admin+`/clusters/[^/]+/`, "Peers, failure domains and isolation policies mean nothing on Google"),
		route(topic+words("compaction offload"), "Compaction and offloading are not supported"),
		route(topic+`/subscription/[^/]+`+words("properties analyzeBacklog replicatedSubscriptionStatus"), "This subscription command is not supported"),
		route(topic+words("trim backlog backlogSize createMissedPartitions internal-info"), "This topic command is not supported"),
		route(topic+words(`properties permissions retention messageTTL backlogQuota backlogQuotaMap deduplicationEnabled
			deduplicationSnapshotInterval inactiveTopicPolicies maxProducers maxConsumers maxConsumersPerSubscription maxMessageSize
			maxSubscriptionsPerTopic maxUnackedMessagesOnConsumer maxUnackedMessagesOnSubscription delayedDelivery publishRate subscribeRate
			dispatchRate subscriptionDispatchRate replicatorDispatchRate [^/]+/dispatchRate compactionThreshold offloadPolicies persistence
			replication schemaCompatibilityStrategy schemaValidationEnforced subscriptionTypesEnabled entryFilters shadowTopics
			autoSubscriptionCreation dispatcherPauseOnAckStatePersistent`), "Topic policies, permissions and changes of properties"+notYet),
		route(namespace+`/[^/]`, "Namespace policies and commands other than replication"+notYet),
	}
}()

type unservedRoute struct {
	pattern *regexp.Regexp
	reason  string
}

func unservedReason(r *request) error {
	for _, route := range unserved {
		if route.pattern.MatchString(r.gin.Request.URL.EscapedPath()) {
			return pulsar.Refuse(pulsar.Unsupported, "%s; see docs/compatibility.md", route.reason)
		}
	}
	return nil
}

func noRoute(r *request) error {
	if err := unservedReason(r); err != nil {
		return err
	}
	return pulsar.Refuse(pulsar.NotFound, "No such route: docs/compatibility.md lists them. A v1 name goes under /admin, a v2 name under /admin/v2")
}

func noMethod(r *request) error {
	if err := unservedReason(r); err != nil && strings.HasSuffix(r.gin.Request.URL.Path, "/properties") {
		return err
	}
	return pulsar.Refuse(pulsar.NotAllowed, "This route does not take %s, only %s", r.gin.Request.Method, r.gin.Writer.Header().Get("Allow"))
}
