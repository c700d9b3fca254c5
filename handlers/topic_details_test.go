package handlers_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestRightsPoliciesAndWorkersAreShownAsFarAsTheyReach(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t, pulsubtest.Authenticated(t))
	root := srv.As(pulsubtest.Superuser)
	topic := root.CreateTopic("orders", 2, "open", "reserved")
	const namespace = "/admin/v2/namespaces/public/default"
	for path, body := range map[string]string{
		namespace + "/permissions/reader": `["consume"]`, namespace + "/permissions/writer": `["produce"]`,
		namespace + "/permissions/subscription/reserved": `["other"]`,
		namespace + "/maxProducersPerTopic":              "5", namespace + "/messageTTL": "60", topic + "/maxProducers": "2",
	} {
		require.Less(t, root.Do(http.MethodPost, path, body).Status, 300, path)
	}
	get := func(role, route string) string {
		return srv.As(role).Expect(http.StatusOK, http.MethodGet, "/pulsub/v1/"+route, nil).Body
	}
	require.JSONEq(t, `{"administer":true,"produce":true,"consume":true,"subscriptions":["open","reserved"]}`, get(pulsubtest.Superuser, "rights?topic=orders"))
	require.JSONEq(t, `{"administer":false,"produce":false,"consume":true,"subscriptions":["open"]}`, get("reader", "rights?topic=orders"))
	require.JSONEq(t, `{"administer":false,"produce":true,"consume":false,"subscriptions":[]}`, get("writer", "rights?topic=orders"))
	require.JSONEq(t, `[{"name":"messageTTL","value":60,"setOn":"namespace"},{"name":"maxProducersPerTopic","value":2,"setOn":"topic"}]`,
		get(pulsubtest.Superuser, "policies?topic=orders"))

	require.Contains(t, get("reader", "topics?kind=pubsub"), `"total":1`)
	require.Contains(t, get("reader", "topics?kind=lite"), `"total":0`)
	root.Expect(http.StatusBadRequest, http.MethodGet, "/pulsub/v1/topics?kind=kafka", nil)

	addTenant(srv, "shop")
	root.Expect(http.StatusNoContent, http.MethodPut, "/pulsub/v1/workers/public/one", `{"kind":"publish"}`)
	root.Expect(http.StatusNoContent, http.MethodPut, "/pulsub/v1/workers/shop/two", `{"kind":"publish"}`)
	type name struct{ Tenant, Name string }
	for role, want := range map[string][]name{pulsubtest.Superuser: {{"public", "one"}, {"shop", "two"}}, "shop-admin": {{"shop", "two"}}, "reader": {}} {
		var listed []name
		srv.As(role).JSON(http.MethodGet, "/pulsub/v1/workers", nil, &listed)
		require.Equal(t, want, listed, role)
	}
}
