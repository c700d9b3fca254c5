package handlers

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// clusterData is Pulsar's description of how to reach a cluster. pulsub connects to none, so it only stores it.
type clusterData struct {
	ServiceURL                         *string   `json:"serviceUrl,omitempty"`
	ServiceURLTLS                      *string   `json:"serviceUrlTls,omitempty"`
	BrokerServiceURL                   *string   `json:"brokerServiceUrl,omitempty"`
	BrokerServiceURLTLS                *string   `json:"brokerServiceUrlTls,omitempty"`
	ProxyServiceURL                    *string   `json:"proxyServiceUrl,omitempty"`
	ProxyProtocol                      *string   `json:"proxyProtocol,omitempty"`
	PeerClusterNames                   *[]string `json:"peerClusterNames,omitempty"`
	ListenerName                       *string   `json:"listenerName,omitempty"`
	AuthenticationPlugin               *string   `json:"authenticationPlugin,omitempty"`
	AuthenticationParameters           *string   `json:"authenticationParameters,omitempty"`
	BrokerClientTLSEnabled             bool      `json:"brokerClientTlsEnabled"`
	TLSAllowInsecureConnection         bool      `json:"tlsAllowInsecureConnection"`
	BrokerClientTLSEnabledWithKeyStore bool      `json:"brokerClientTlsEnabledWithKeyStore"`
	TrustStoreType                     *string   `json:"brokerClientTlsTrustStoreType,omitempty"`
	TrustStore                         *string   `json:"brokerClientTlsTrustStore,omitempty"`
	TrustStorePassword                 *string   `json:"brokerClientTlsTrustStorePassword,omitempty"`
	KeyStoreType                       *string   `json:"brokerClientTlsKeyStoreType,omitempty"`
	KeyStore                           *string   `json:"brokerClientTlsKeyStore,omitempty"`
	KeyStorePassword                   *string   `json:"brokerClientTlsKeyStorePassword,omitempty"`
	TrustCertsFilePath                 *string   `json:"brokerClientTrustCertsFilePath,omitempty"`
	KeyFilePath                        *string   `json:"brokerClientKeyFilePath,omitempty"`
	CertificateFilePath                *string   `json:"brokerClientCertificateFilePath,omitempty"`
	SslFactoryPlugin                   *string   `json:"brokerClientSslFactoryPlugin,omitempty"`
	SslFactoryPluginParams             *string   `json:"brokerClientSslFactoryPluginParams,omitempty"`
}

func (d *clusterData) check() error {
	for _, address := range []struct {
		value         *string
		what, example string
	}{
		{d.ServiceURL, "service url", "http://pulsar.example.com:8080"},
		{d.ServiceURLTLS, "service tls url", "https://pulsar.example.com:8443"},
		{d.BrokerServiceURL, "broker service url", "pulsar://pulsar.example.com:6650"},
		{d.BrokerServiceURLTLS, "broker service tls url", "pulsar+ssl://pulsar.example.com:6651"},
	} {
		scheme, _, _ := strings.Cut(address.example, "://")
		if address.value != nil && strings.TrimSpace(*address.value) != "" && !strings.HasPrefix(*address.value, scheme+"://") {
			return pulsar.Refuse(pulsar.Invalid, "Illegal %s, example: %s", address.what, address.example)
		}
	}
	return nil
}

func (a *API) listClusters(r *request) error { return r.names(a.Directory.Clusters(r.ctx)) }

// describe gives this server's own address for a cluster that nobody has described.
func (a *API) describe(cluster *store.Cluster) (data clusterData, err error) {
	if cluster.Data == nil {
		return clusterData{ServiceURL: new(a.Replica.URL())}, nil
	}
	err = json.Unmarshal(cluster.Data, &data)
	return data, err
}

func (a *API) getCluster(r *request) error {
	cluster, err := a.Directory.Cluster(r.ctx, r.param("cluster"))
	if err != nil {
		return err
	}
	return r.json(a.describe(cluster))
}

// getPeers answers an empty 200 if none were ever set, as Pulsar does.
func (a *API) getPeers(r *request) error {
	cluster, err := a.Directory.Cluster(r.ctx, r.param("cluster"))
	if err != nil {
		return err
	}
	data, err := a.describe(cluster)
	if data.PeerClusterNames == nil {
		return r.empty(http.StatusOK, err)
	}
	return r.json(data.PeerClusterNames, err)
}

func (a *API) setPeers(r *request) error {
	var peers []string
	if _, err := r.decode(&peers); err != nil {
		return err
	}
	err := a.Directory.SetPeers(r.ctx, r.param("cluster"), peers, func(cluster *store.Cluster) ([]byte, error) {
		data, err := a.describe(cluster)
		if err != nil {
			return nil, err
		}
		data.PeerClusterNames = new(orEmpty(peers))
		return json.Marshal(data)
	})
	return r.doneWith([]string{"Peers are stored only: pulsub redirects no client to another cluster"}, err)
}

// putCluster answers an empty 200, as Pulsar does.
func putCluster(put func(context.Context, *store.Cluster) error) func(*request) error {
	return func(r *request) error {
		var data clusterData
		present, err := r.decode(&data)
		if err != nil {
			return err
		}
		if !present {
			return pulsar.ErrClusterDataRequired
		}
		if err := data.check(); err != nil {
			return err
		}
		cluster := &store.Cluster{Name: r.param("cluster")}
		if cluster.Data, err = json.Marshal(data); err != nil {
			return err
		}
		if err := put(r.ctx, cluster); err != nil {
			return err
		}
		r.warn("A cluster's URLs and client settings are stored only; the server's configuration says where its topics live")
		return r.empty(http.StatusOK, nil)
	}
}

func (a *API) deleteCluster(r *request) error {
	return r.done(a.Directory.DeleteCluster(r.ctx, r.param("cluster")))
}
