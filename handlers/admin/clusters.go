package admin

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/pulsub/pulsub/handlers/rest"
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

func (a *routes) listClusters(r *rest.Request) error { return r.Names(a.Directory.Clusters(r.Ctx)) }

// describe gives this server's own address for a cluster that nobody has described.
func (a *routes) describe(cluster *store.Cluster) (data clusterData, err error) {
	if cluster.Data == nil {
		return clusterData{ServiceURL: new(a.Replica.URL())}, nil
	}
	err = json.Unmarshal(cluster.Data, &data)
	return data, err
}

func (a *routes) getCluster(r *rest.Request) error {
	cluster, err := a.Directory.Cluster(r.Ctx, r.Param("cluster"))
	if err != nil {
		return err
	}
	return r.JSON(a.describe(cluster))
}

// getPeers answers an empty 200 if none were ever set, as Pulsar does.
func (a *routes) getPeers(r *rest.Request) error {
	cluster, err := a.Directory.Cluster(r.Ctx, r.Param("cluster"))
	if err != nil {
		return err
	}
	data, err := a.describe(cluster)
	if data.PeerClusterNames == nil {
		return r.Empty(http.StatusOK, err)
	}
	return r.JSON(data.PeerClusterNames, err)
}

func (a *routes) setPeers(r *rest.Request) error {
	var peers []string
	if _, err := r.Decode(&peers); err != nil {
		return err
	}
	err := a.Directory.SetPeers(r.Ctx, r.Param("cluster"), peers, func(cluster *store.Cluster) ([]byte, error) {
		data, err := a.describe(cluster)
		if err != nil {
			return nil, err
		}
		data.PeerClusterNames = new(rest.OrEmpty(peers))
		return json.Marshal(data)
	})
	return doneWith(r, []string{"Peers are stored only: pulsub redirects no client to another cluster"}, err)
}

// putCluster answers an empty 200, as Pulsar does.
func putCluster(put func(context.Context, *store.Cluster) error) func(*rest.Request) error {
	return func(r *rest.Request) error {
		var data clusterData
		present, err := r.Decode(&data)
		if err != nil {
			return err
		}
		if !present {
			return pulsar.ErrClusterDataRequired
		}
		if err := data.check(); err != nil {
			return err
		}
		cluster := &store.Cluster{Name: r.Param("cluster")}
		if cluster.Data, err = json.Marshal(data); err != nil {
			return err
		}
		if err := put(r.Ctx, cluster); err != nil {
			return err
		}
		r.Warn("A cluster's URLs and client settings are stored only; the server's configuration says where its topics live")
		return r.Empty(http.StatusOK, nil)
	}
}

func (a *routes) deleteCluster(r *rest.Request) error {
	return r.Done(a.Directory.DeleteCluster(r.Ctx, r.Param("cluster")))
}
