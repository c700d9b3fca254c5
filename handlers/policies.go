package handlers

import (
	"encoding/json"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/policy"
)

// addSettingsRoutes serves policies, permissions and properties. The families share them, though Pulsar's v1 lacks some.
func (a *API) addSettingsRoutes(admin *gin.RouterGroup, f family) {
	namespace, topic := admin.Group("/namespaces"+f.namespace), admin.Group("/persistent"+f.namespace+"/:topic")
	for _, p := range policy.Table {
		if p.Variant == "" {
			a.addPolicyRoutes(namespace, topic, p)
		}
	}
	quota := func(r *request) (*policy.Policy, error) { return policy.QuotaOfType(r.gin.Query("backlogQuotaType")) }
	changes := []string{http.MethodPost, http.MethodDelete}
	namespace.Match(changes, "/backlogQuota", a.inNamespace(a.setNamespacePolicy(quota)))
	namespace.GET("/backlogQuotaMap", a.inNamespace(a.getNamespaceQuotas))
	topic.Match(changes, "/backlogQuota", a.onTopic(a.setTopicPolicy(quota)))
	topic.GET("/backlogQuotaMap", a.onTopic(a.getTopicQuotas))

	namespace.DELETE("/removeOffloadPolicies", a.inNamespace(a.setNamespacePolicy(always(policy.Named("offloadPolicies")))))
	topic.DELETE("/policies", a.onTopic(func(r *request, name pulsar.Topic) error { return r.done(a.Topics.ClearPolicies(r.ctx, name)) }))
	a.addPermissionRoutes(namespace, topic)
	a.addPropertyRoutes(namespace, topic)
}

// addPolicyRoutes takes both POST and PUT, of which Pulsar wants one or the other by no rule.
func (a *API) addPolicyRoutes(namespace, topic *gin.RouterGroup, p *policy.Policy) {
	changes := []string{http.MethodPost, http.MethodPut, http.MethodDelete}
	if p.NamespacePath != "" {
		namespace.GET("/"+p.NamespacePath, a.inNamespace(a.getNamespacePolicy(p)))
		namespace.Match(changes, "/"+p.NamespacePath, a.inNamespace(a.setNamespacePolicy(always(p))))
	}
	if p.TopicPath != "" {
		topic.GET("/"+p.TopicPath, a.onTopic(a.getTopicPolicy(p)))
		topic.Match(changes, "/"+p.TopicPath, a.onTopic(a.setTopicPolicy(always(p))))
	}
}

// policyOf tells which policy a request is about.
type policyOf func(*request) (*policy.Policy, error)

func always(p *policy.Policy) policyOf {
	return func(*request) (*policy.Policy, error) { return p, nil }
}

func (a *API) getNamespacePolicy(p *policy.Policy) func(*request, pulsar.Namespace) error {
	return func(r *request, name pulsar.Namespace) error {
		applied, err := r.flag("applied", false)
		if err != nil {
			return err
		}
		namespace, err := a.Directory.Namespace(r.ctx, name)
		if err != nil {
			return err
		}
		bounds := policy.Bounds{Window: a.Retention}
		value := p.Read(namespace.Policies.Settings.Shown(bounds), nil, policy.OnNamespace, applied)
		if !applied {
			return r.policy(p, value)
		}
		if bounds.Keeping, err = a.Directory.Keeping(r.ctx, name, nil); err != nil {
			return err
		}
		return r.appliedPolicy(p, value, bounds)
	}
}

func (a *API) getNamespaceQuotas(r *request, name pulsar.Namespace) error {
	applied, err := r.flag("applied", false)
	if err != nil {
		return err
	}
	namespace, err := a.Directory.Namespace(r.ctx, name)
	if err != nil {
		return err
	}
	return r.json(policy.Quotas(namespace.Policies.Settings, nil, policy.OnNamespace, applied), nil)
}

func (a *API) getTopicPolicy(p *policy.Policy) func(*request, pulsar.Topic) error {
	return func(r *request, name pulsar.Topic) error {
		scope, applied, err := r.topicScope()
		if err != nil {
			return err
		}
		topic, inherited, err := a.Topics.Policies(r.ctx, name)
		if err != nil {
			return err
		}
		if applied && p.Name == policy.TopicClusters {
			return r.names([]string{topic.Placement.Cluster}, nil)
		}
		bounds, err := a.Topics.Bounds(r.ctx, topic)
		if err != nil {
			return err
		}
		value := p.Read(inherited.Shown(bounds), topic.Policies.Settings.Shown(bounds), scope, applied)
		if applied {
			return r.appliedPolicy(p, value, bounds)
		}
		return r.policy(p, value)
	}
}

// appliedPolicy answers the value that acts. One that is stored only still reads back, since Terraform asks in this way.
func (r *request) appliedPolicy(p *policy.Policy, value json.RawMessage, bounds policy.Bounds) error {
	if p.StoredOnly != "" {
		r.warn(p.StoredOnlyWarning())
	}
	return r.policy(p, p.Acting(value, bounds))
}

func (a *API) getTopicQuotas(r *request, name pulsar.Topic) error {
	scope, applied, err := r.topicScope()
	if err != nil {
		return err
	}
	topic, inherited, err := a.Topics.Policies(r.ctx, name)
	if err != nil {
		return err
	}
	return r.json(policy.Quotas(inherited, topic.Policies.Settings, scope, applied), nil)
}

// policy answers a value. An unset one is an empty 200, which Pulsar's clients read as its occasional 204.
func (r *request) policy(p *policy.Policy, value json.RawMessage) error {
	if value == nil {
		return r.empty(http.StatusOK, nil)
	}
	if p.Text {
		var text string
		err := json.Unmarshal(value, &text)
		return r.rendered([]byte(text), err)
	}
	return r.rendered(value, nil)
}

func (r *request) topicScope() (scope policy.Scope, applied bool, err error) {
	global, err := r.flag("isGlobal", false)
	if err != nil {
		return 0, false, err
	}
	if scope = policy.OnTopic; global {
		scope = policy.OnTopicGlobally
	}
	applied, err = r.flag("applied", false)
	return scope, applied, err
}

func (a *API) setNamespacePolicy(which policyOf) func(*request, pulsar.Namespace) error {
	return func(r *request, name pulsar.Namespace) error {
		keeping, err := a.Directory.Keeping(r.ctx, name, nil)
		if err != nil {
			return err
		}
		change, err := a.policyChange(r, which, policy.OnNamespace, keeping)
		if err != nil {
			return err
		}
		if change.Policy.Name == policy.SubscriptionAuthMode && r.gin.Request.Method != http.MethodDelete {
			change.Warnings = append(change.Warnings, a.unenforced("subscriptionAuthMode is")...)
		}
		return r.doneWith(change.Warnings, a.Directory.SetPolicy(r.ctx, name, change))
	}
}

func (a *API) setTopicPolicy(which policyOf) func(*request, pulsar.Topic) error {
	return func(r *request, name pulsar.Topic) error {
		scope, _, err := r.topicScope()
		if err != nil {
			return err
		}
		keeping, err := a.Topics.Keeping(r.ctx, name)
		if err != nil {
			return err
		}
		change, err := a.policyChange(r, which, scope, keeping)
		if err != nil {
			return err
		}
		return r.doneWith(change.Warnings, a.Topics.SetPolicy(r.ctx, name, change))
	}
}

func (a *API) policyChange(r *request, which policyOf, scope policy.Scope, keeping policy.Keeping) (policy.Change, error) {
	p, err := which(r)
	if err != nil || r.gin.Request.Method == http.MethodDelete {
		return policy.Change{Policy: p, Scope: scope}, err
	}
	body, err := r.read(MaxAdminBody)
	switch ttl := r.gin.Query(policy.MessageTTL); {
	case err != nil:
		return policy.Change{}, err
	case p.Name == policy.MessageTTL && ttl != "":
		body = []byte(ttl)
	case p.Name == policy.DispatcherPause && len(body) == 0:
		body = []byte("true")
	}
	return p.Parse(body, scope, a.policyLimits(keeping))
}

func (a *API) policyLimits(keeping policy.Keeping) policy.Limits {
	return policy.Limits{MaxPartitions: a.MaxPartitions, ClampRetention: a.ClampRetention, Keeping: keeping}
}

// doneWith answers 204 with warnings, unless err is set.
func (r *request) doneWith(warnings []string, err error) error {
	if err == nil {
		for _, warning := range warnings {
			r.warn(warning)
		}
	}
	return r.done(err)
}
