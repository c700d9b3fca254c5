package handlers_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/config"
	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestCreatingParentsNeverWidensATenantThatSomeoneConfigured(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	const allowed = `{"adminRoles":[],"allowedClusters":["standalone-lite"]}`
	srv.Expect(204, "PUT", "/admin/v2/tenants/shop", `{"allowedClusters":["standalone-lite"]}`)
	srv.Restart()
	for _, path := range []string{"standalone-lit/eu/orders", "standalone-lit/eu/orders/subscription/s", "standalone/eu/orders"} {
		require.Contains(t, srv.Expect(403, "PUT", "/admin/persistent/shop/"+path, nil).Body, "is not in the list of allowed clusters")
	}
	require.JSONEq(t, allowed, srv.Expect(200, "GET", "/admin/v2/tenants/shop", nil).Body)
	require.JSONEq(t, `["standalone","standalone-lite"]`, srv.Expect(200, "GET", "/admin/v2/clusters", nil).Body)
	require.Empty(t, srv.PubSub.TopicNames())
	srv.Expect(204, "PUT", "/admin/persistent/shop/standalone-lite/eu/orders", nil)

	// One that only its topics made takes further clusters, until someone sets it.
	srv.Expect(204, "PUT", "/admin/persistent/old/west/ns/a", nil)
	srv.Restart()
	srv.Expect(204, "PUT", "/admin/persistent/old/east/ns/a", nil)
	srv.Expect(204, "POST", "/admin/v2/tenants/old", srv.Expect(200, "GET", "/admin/v2/tenants/old", nil).Body)
	srv.Expect(403, "PUT", "/admin/persistent/old/north/ns/a", nil)
}

func TestAnUnknownClusterIsNotGuessedAmongSeveralBackends(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t, func(o *server.Options) {
		o.Clusters = map[string]config.Site{"us": {Project: "shop-us", Endpoint: o.Site.Endpoint}}
	})
	require.Contains(t, srv.Expect(404, "PUT", "/admin/persistent/shop/su/ns/a", nil).Body, "Name one of standalone, standalone-lite, us")
	srv.Expect(404, "GET", "/admin/v2/tenants/shop", nil)
	srv.Expect(204, "PUT", "/admin/persistent/shop/us/ns/a", nil)
	srv.Expect(200, "PUT", "/admin/v2/clusters/su", "{}")
	srv.Expect(204, "PUT", "/admin/persistent/shop/su/ns/a", nil)
}
