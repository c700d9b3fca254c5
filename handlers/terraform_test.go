package handlers_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/apache/pulsar-client-go/pulsaradmin"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/rest"
	"github.com/apache/pulsar-client-go/pulsaradmin/pkg/utils"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// terraformState is what a plan declares of a cluster, a tenant, a namespace, a topic and a subscription.
type terraformState struct {
	ServiceURL string
	AdminRoles []string

	AntiAffinity, AutoUpdateStrategy, Strategy    string
	AllowAutoUpdateSchema, ValidateSchemas        bool
	OffloadThreshold, CompactionThreshold         int64
	TTL, Expiry, MaxClients, MaxUnacked           int
	Retention                                     utils.RetentionPolicies
	Quota                                         utils.BacklogQuota
	Rate                                          utils.DispatchRate
	Persistence                                   utils.PersistencePolicies
	AutoCreation                                  utils.TopicAutoCreationConfig
	NamespaceGrants, TopicGrants                  map[string][]utils.AuthAction
	Partitions, TopicTTL, TopicClients, IdleAfter int
	Properties                                    map[string]string
	Delay                                         utils.DelayedDeliveryData
	PublishRate                                   utils.PublishRateData
	TopicStrategy                                 utils.SchemaCompatibilityStrategy
	Subscriptions                                 []string
}

func terraformPlan(n int) terraformState {
	pick := func(first, second string) string { return []string{first, second}[n-1] }
	big := int64(n) << 20
	return terraformState{
		ServiceURL: pick("http://a.invalid:8080", "http://b.invalid:8080"), AdminRoles: []string{pick("ops", "sre")},
		AntiAffinity: pick("east", "west"), AutoUpdateStrategy: pick("Backward", "Full"), Strategy: pick("FORWARD", "FULL"),
		AllowAutoUpdateSchema: n == 2, ValidateSchemas: n == 1, OffloadThreshold: big, CompactionThreshold: big,
		TTL: 600 * n, Expiry: 90 * n, MaxClients: 50 * n, MaxUnacked: 1000 * n,
		Retention: utils.NewRetentionPolicies(1440*n, 1024*n), Quota: utils.NewBacklogQuota(big, -1, utils.ProducerException),
		Rate:            utils.DispatchRate{DispatchThrottlingRateInMsg: 50 * n, DispatchThrottlingRateInByte: big, RatePeriodInSecond: n},
		Persistence:     utils.NewPersistencePolicies(n+2, n+1, n, 0.5),
		AutoCreation:    utils.TopicAutoCreationConfig{Allow: true, Type: utils.Partitioned, Partitions: &n},
		NamespaceGrants: map[string][]utils.AuthAction{pick("writer", "author"): {"produce"}},
		TopicGrants:     map[string][]utils.AuthAction{pick("reader", "auditor"): {"consume", "functions"}},
		Partitions:      2 * n, TopicTTL: 60 * n, TopicClients: 5 * n, IdleAfter: 3600 * n, Properties: map[string]string{pick("owner", "tier"): "x"},
		Delay:         utils.DelayedDeliveryData{TickTime: float64(1000 * n), Active: n == 1},
		PublishRate:   utils.PublishRateData{PublishThrottlingRateInMsg: int64(100 * n), PublishThrottlingRateInByte: big},
		TopicStrategy: utils.SchemaCompatibilityStrategy(pick("BACKWARD", "FULL")), Subscriptions: []string{"billing"},
	}
}

// provider makes the calls of Terraform's Pulsar provider, through the client library that it is built on.
type provider struct {
	pulsaradmin.Client
	t         *testing.T
	namespace utils.NameSpaceName
	topic     utils.TopicName
}

const providerNamespace = "shop/orders"

func newProvider(t *testing.T, url string) provider {
	client, err := pulsaradmin.NewClient(&pulsaradmin.Config{WebServiceURL: url})
	require.NoError(t, err)
	return provider{client, t, *must(utils.GetNamespaceName(providerNamespace)), *must(utils.GetTopicName(providerNamespace + "/placed"))}
}

// must stands for the provider, whose plan fails at any error.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (p provider) all(errs ...error) {
	p.t.Helper()
	for i, err := range errs {
		require.NoError(p.t, err, "call %d", i)
	}
}

func (p provider) create(s terraformState) {
	p.all(p.Clusters().Create(utils.ClusterData{Name: "west", ServiceURL: s.ServiceURL}),
		p.Tenants().Create(utils.TenantData{Name: "shop", AdminRoles: s.AdminRoles, AllowedClusters: []string{"west"}}),
		p.Namespaces().CreateNamespace(providerNamespace), p.Topics().CreateWithProperties(p.topic, s.Partitions, s.Properties),
		p.Subscriptions().Create(p.topic, "billing", utils.Latest))
}

func (p provider) update(old, s terraformState) {
	p.all(p.Clusters().Update(utils.ClusterData{Name: "west", ServiceURL: s.ServiceURL}),
		p.Tenants().Update(utils.TenantData{Name: "shop", AdminRoles: s.AdminRoles, AllowedClusters: []string{"west"}}),
		p.Topics().Update(p.topic, s.Partitions), p.Topics().UpdateProperties(p.topic, s.Properties))
	for key := range old.Properties {
		p.all(p.Topics().RemoveProperty(p.topic, key))
	}
	for role := range old.NamespaceGrants {
		p.all(p.Namespaces().RevokeNamespacePermission(p.namespace, role))
	}
	for role := range old.TopicGrants {
		p.all(p.Topics().RevokePermission(p.topic, role))
	}
}

func (p provider) setPolicies(s terraformState) {
	n, name, topics, mode := p.Namespaces(), p.namespace, p.Topics(), utils.DeleteWhenNoSubscriptions
	p.all(n.SetNamespaceAntiAffinityGroup(providerNamespace, s.AntiAffinity), n.SetIsAllowAutoUpdateSchema(name, s.AllowAutoUpdateSchema),
		n.SetMaxConsumersPerTopic(name, s.MaxClients), n.SetMaxConsumersPerSubscription(name, s.MaxClients), n.SetMaxProducersPerTopic(name, s.MaxClients),
		n.SetNamespaceMessageTTL(providerNamespace, s.TTL), n.SetOffloadThreshold(name, s.OffloadThreshold),
		n.SetNamespaceReplicationClusters(providerNamespace, []string{"west"}),
		n.SetSchemaAutoUpdateCompatibilityStrategy(name, utils.SchemaAutoUpdateCompatibilityStrategy(s.AutoUpdateStrategy)),
		n.SetSchemaCompatibilityStrategy(name, utils.SchemaCompatibilityStrategy(s.Strategy)),
		n.SetSchemaValidationEnforced(name, s.ValidateSchemas), n.SetSubscriptionExpirationTime(name, s.Expiry),
		n.SetRetention(providerNamespace, s.Retention), n.SetBacklogQuota(providerNamespace, s.Quota, utils.DestinationStorage),
		n.SetDispatchRate(name, s.Rate), n.SetSubscriptionDispatchRate(name, s.Rate), n.SetPersistence(providerNamespace, s.Persistence),
		n.SetDeduplicationStatus(providerNamespace, true), n.SetTopicAutoCreation(name, s.AutoCreation))
	p.all(topics.SetCompactionThreshold(p.topic, s.CompactionThreshold), topics.SetDelayedDelivery(p.topic, s.Delay),
		topics.SetInactiveTopicPolicies(p.topic, utils.NewInactiveTopicPolicies(&mode, s.IdleAfter, true)),
		topics.SetMaxConsumers(p.topic, s.TopicClients), topics.SetMaxProducers(p.topic, s.TopicClients), topics.SetMessageTTL(p.topic, s.TopicTTL),
		topics.SetMaxUnackMessagesPerConsumer(p.topic, s.MaxUnacked), topics.SetMaxUnackMessagesPerSubscription(p.topic, s.MaxUnacked),
		topics.SetPublishRate(p.topic, s.PublishRate), topics.SetSchemaCompatibilityStrategy(p.topic, s.TopicStrategy))
	for role, actions := range s.NamespaceGrants {
		p.all(n.GrantNamespacePermission(name, role, actions))
	}
	for role, actions := range s.TopicGrants {
		p.all(topics.GrantPermission(p.topic, role, actions))
	}
}

// read needs only the names, so it is an import as well as a refresh.
func (p provider) read() terraformState {
	n, name, topics := p.Namespaces(), p.namespace, p.Topics()
	partitioned, _, err := topics.List(name)
	require.NoError(p.t, err)
	require.Equal(p.t, []string{p.topic.String()}, partitioned)
	s := terraformState{
		ServiceURL: must(p.Clusters().Get("west")).ServiceURL, AdminRoles: must(p.Tenants().Get("shop")).AdminRoles,
		AntiAffinity:       strings.Trim(must(n.GetNamespaceAntiAffinityGroup(providerNamespace)), `"`),
		AutoUpdateStrategy: must(n.GetSchemaAutoUpdateCompatibilityStrategy(name)).String(), Strategy: must(n.GetSchemaCompatibilityStrategy(name)).String(),
		AllowAutoUpdateSchema: must(n.GetIsAllowAutoUpdateSchema(name)), ValidateSchemas: must(n.GetSchemaValidationEnforced(name)),
		OffloadThreshold: must(n.GetOffloadThreshold(name)), TTL: must(n.GetNamespaceMessageTTL(providerNamespace)),
		Expiry: must(n.GetSubscriptionExpirationTime(name)), MaxClients: must(n.GetMaxProducersPerTopic(name)),
		Retention: *must(n.GetRetention(providerNamespace)), Quota: must(n.GetBacklogQuotaMap(providerNamespace))[utils.DestinationStorage],
		Rate: must(n.GetDispatchRate(name)), Persistence: *must(n.GetPersistence(providerNamespace)),
		AutoCreation: *must(n.GetTopicAutoCreation(name)), NamespaceGrants: must(n.GetNamespacePermissions(name)),

		Partitions: must(topics.GetMetadata(p.topic)).Partitions, Properties: must(topics.GetProperties(p.topic)),
		CompactionThreshold: must(topics.GetCompactionThreshold(p.topic, true)), Delay: *must(topics.GetDelayedDelivery(p.topic)),
		IdleAfter:    must(topics.GetInactiveTopicPolicies(p.topic, true)).MaxInactiveDurationSeconds,
		TopicClients: must(topics.GetMaxConsumers(p.topic)), TopicTTL: must(topics.GetMessageTTL(p.topic)),
		MaxUnacked: must(topics.GetMaxUnackMessagesPerConsumer(p.topic)), PublishRate: *must(topics.GetPublishRate(p.topic)),
		TopicStrategy: must(topics.GetSchemaCompatibilityStrategy(p.topic)), TopicGrants: must(topics.GetPermissions(p.topic)),
		Subscriptions: must(p.Subscriptions().List(p.topic)),
	}
	// These were given the same values as ones above.
	require.Equal(p.t,
		[]any{s.MaxClients, s.MaxClients, s.Rate, s.TopicClients, s.MaxUnacked, []string{"west"}},
		[]any{
			must(n.GetMaxConsumersPerTopic(name)), must(n.GetMaxConsumersPerSubscription(name)), must(n.GetSubscriptionDispatchRate(name)),
			must(topics.GetMaxProducers(p.topic)), must(topics.GetMaxUnackMessagesPerSubscription(p.topic)),
			must(n.GetNamespaceReplicationClusters(providerNamespace)),
		})
	for role := range s.NamespaceGrants {
		delete(s.TopicGrants, role)
	}
	return s
}

func TestTerraformsCallsApplySettleChangeImportAndDestroy(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	p, first, second := newProvider(t, srv.URL), terraformPlan(1), terraformPlan(2)

	p.create(first)
	p.setPolicies(first)
	require.Equal(t, first, p.read(), "the second plan is empty")

	p.update(first, second)
	p.setPolicies(second)
	require.Equal(t, second, p.read(), "the plan after a change is empty")
	require.Equal(t, second, newProvider(t, srv.Replica().URL).read(), "an import finds the same")

	p.all(p.Subscriptions().Delete(p.topic, "billing"), p.Topics().Delete(p.topic, true, false),
		p.Namespaces().DeleteNamespace(providerNamespace), p.Tenants().Delete("shop"), p.Clusters().Delete("west"))
	// The provider takes a 404, and no other error, for a resource that is gone.
	_, err := p.Topics().GetMetadata(p.topic)
	var refusal rest.Error
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, http.StatusNotFound, refusal.Code)
	require.Equal(t, []string{"public"}, must(p.Tenants().List()))
	require.NotContains(t, must(p.Clusters().List()), "west")
	require.Empty(t, srv.PubSub.TopicNames())
}
