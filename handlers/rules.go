package handlers

import (
	"net/http"
	"regexp"
	"strings"

	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/pulsar"
)

// The rules that take no argument. A rule finds its tenant, namespace or topic in the path, or else in the parameter topic.
var (
	public  = rule{public: true}
	anyRole = rule{}
	// filtered lets any role in, for a handler that shows only what a.Auth lets r.caller() see.
	filtered  = rule{check: func(*API, *request) error { return nil }}
	superuser = rule{check: func(*API, *request) error { return pulsar.ErrNotSuperuser }}

	tenantAdmin = needsTenant(func(*request, string) error { return pulsar.ErrNotTenantAdmin })
	// createsTopic tells a tenant's admin why a v1 topic is refused.
	createsTopic = needsTopic(auth.Administer, func(a *API, r *request, topic pulsar.Topic) error {
		if a.Auth.Administers(r.caller(), topic.Namespace.Tenant) {
			return pulsar.ClusterNotAllowed(a.Directory.ClusterOf(topic.Namespace), topic.Namespace.Tenant)
		}
		return pulsar.NamespaceOperationDenied("CREATE_TOPIC", topic.Namespace)
	})
)

// onTenant is for the tenant's admins. Here and below, operation is Pulsar's name for it, which a refusal gives.
func onTenant(operation string) rule {
	return needsTenant(func(r *request, tenant string) error {
		return pulsar.TenantOperationDenied(r.caller().Role, operation, tenant)
	})
}

func onNamespace(operation string, access auth.Access) rule {
	return needsNamespace(access, func(_ *request, name pulsar.Namespace) error { return pulsar.NamespaceOperationDenied(operation, name) })
}

func onNamespacePolicy(policy string) rule {
	policy = constantCase(policy)
	return needsNamespace(auth.Administer, func(r *request, name pulsar.Namespace) error {
		return pulsar.NamespacePolicyDenied(r.policyOperation(), name, policy)
	})
}

func onTopic(operation string, access auth.Access) rule {
	return needsTopic(access, func(_ *API, _ *request, name pulsar.Topic) error {
		return pulsar.TopicOperationDenied(pulsar.Unauthorized, operation, name)
	})
}

func onTopicPolicy(policy string) rule {
	policy = constantCase(policy)
	return needsTopic(auth.Administer, func(_ *API, r *request, name pulsar.Topic) error {
		return pulsar.TopicPolicyDenied(r.policyOperation(), name, policy)
	})
}

// onSubscription is for those who may consume the path's subscription, or else the one in the parameter subscription.
func onSubscription(operation string) rule {
	return withSubscription(func(access auth.Access) rule { return onTopic(operation, access) })
}

// onSubscriptions is for those who may consume the path's subscription on all of a namespace's topics.
func onSubscriptions(operation string) rule {
	return withSubscription(func(access auth.Access) rule { return onNamespace(operation, access) })
}

func withSubscription(ruleFor func(auth.Access) rule) rule {
	return rule{findsAtOnce: true, check: func(a *API, r *request) error {
		name, err := r.subscription()
		if _, inPath := r.gin.Params.Get("subscription"); !inPath {
			name = r.gin.Query("subscription")
			err = pulsar.CheckSubscriptionName(name)
		}
		if err != nil {
			return err
		}
		return ruleFor(auth.Consume(name)).check(a, r)
	}}
}

func needsTenant(refuse func(*request, string) error) rule {
	return rule{check: func(a *API, r *request) error {
		tenant, inPath := r.param("tenant"), r.gin.Param("tenant") != ""
		if !inPath {
			topic, err := r.topicParameter()
			if err != nil {
				return err
			}
			tenant = topic.Namespace.Tenant
		}
		if !a.Auth.Administers(r.caller(), tenant) {
			return refuse(r, tenant)
		}
		return nil
	}}
}

func needsNamespace(access auth.Access, refuse func(*request, pulsar.Namespace) error) rule {
	return rule{findsAtOnce: true, check: func(a *API, r *request) error {
		name, err := r.namespace()
		if err == nil && !a.Auth.OnNamespace(r.caller(), name, access) {
			err = refuse(r, name)
		}
		return err
	}}
}

func needsTopic(access auth.Access, refuse func(*API, *request, pulsar.Topic) error) rule {
	return rule{findsAtOnce: true, check: func(a *API, r *request) error {
		find := r.topicParameter
		if _, inPath := r.gin.Params.Get("topic"); inPath {
			find = r.topic
		}
		name, err := find()
		if err == nil && !a.Auth.OnTopic(r.caller(), name, access) {
			err = refuse(a, r, name)
		}
		return err
	}}
}

func (r *request) policyOperation() string {
	if r.gin.Request.Method == http.MethodGet {
		return "READ"
	}
	return "WRITE"
}

var wordBreak = regexp.MustCompile(`([a-z])([A-Z])`)

func constantCase(name string) string {
	return strings.ToUpper(wordBreak.ReplaceAllString(name, "${1}_${2}"))
}
