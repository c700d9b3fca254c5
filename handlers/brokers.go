package handlers

import (
	"strconv"

	"github.com/pulsub/pulsub/internal/base/version"
)

// healthy answers exactly "ok": Go's client refuses quotes and a newline.
func (a *API) healthy(r *request) error { return r.text("ok", a.Health.Healthy(r.ctx)) }

func (a *API) ready(r *request) error { return r.text("ok", a.Health.Ready(r.ctx)) }

// brokerVersion starts with Pulsar's version, which tools compare to decide what they may call.
func brokerVersion(r *request) error {
	return r.text(version.PulsarAPI+"-pulsub-"+version.String(), nil)
}

// runtimeConfiguration gives those of Pulsar's settings that hold here. pulsar-admin reads it to list clusters.
func (a *API) runtimeConfiguration(r *request) error {
	return r.json(map[string]string{
		"clusterName":                         a.Cluster,
		"maxNumPartitionsPerPartitionedTopic": strconv.Itoa(a.MaxPartitions),
		"allowAutoTopicCreation":              "true",
		"allowAutoTopicCreationType":          "non-partitioned",
		"authenticationEnabled":               strconv.FormatBool(a.Auth.IsOn()),
		"authorizationEnabled":                strconv.FormatBool(a.Auth.IsOn()),
	}, nil)
}
