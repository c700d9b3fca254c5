package handlers_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/testkit/sockettest"
)

const (
	acmeNamespace = "/admin/v2/namespaces/acme/ns"
	acmeTopics    = "/admin/v2/persistent/acme/ns"
	acmeOrders    = acmeTopics + "/orders"
	oneMessage    = `{"messages":[{"payload":"a"}]}`
)

// startAcme has the tenant acme, in whose namespace writer may produce and reader consume. local may do both on orders alone.
func startAcme(t *testing.T, change ...func(*server.Options)) (srv *pulsubtest.Server, admin pulsubtest.Client) {
	t.Parallel()
	srv = pulsubtest.Start(t, append(change, pulsubtest.Authenticated(t))...)
	addTenant(srv, "acme")
	admin = srv.As("acme-admin")
	granted := admin.Expect(http.StatusNoContent, http.MethodPost, acmeNamespace+"/permissions/writer", `["produce"]`)
	require.Empty(t, granted.Header.Get("Warning"))
	admin.Expect(http.StatusNoContent, http.MethodPost, acmeNamespace+"/permissions/reader", `["consume"]`)
	admin.Expect(http.StatusNoContent, http.MethodPost, acmeOrders+"/permissions/local", `["produce","consume"]`)
	return srv, admin
}

func TestRolesGetWhatIsGrantedAndPulsarsRefusals(t *testing.T) {
	srv, admin := startAcme(t)
	admin.Expect(http.StatusNoContent, http.MethodPut, acmeTopics+"/split/partitions", 2)
	admin.Expect(http.StatusNoContent, http.MethodPost, acmeTopics+"/split/permissions/local", `["produce"]`)
	for _, c := range []struct {
		role, call, body string
		status           int
		reason           string
	}{
		{"writer", "POST " + acmeOrders + "/messages", oneMessage, 200, ""},
		{"writer", "GET " + acmeOrders + "/stats", "", 200, ""},
		{"writer", "GET " + acmeTopics, "", 200, ""},
		{"writer", "GET " + acmeTopics + "/missing/stats", "", 404, ""},
		{"writer", "POST " + acmeOrders + "/subscription/sub/receive", "", 401, "Unauthorized to validateTopicOperation for operation [CONSUME] on topic [persistent://acme/ns/orders]"},
		{"writer", "GET " + acmeOrders + "/examinemessage", "", 401, "[PEEK_MESSAGES]"},
		{"reader", "GET " + acmeOrders + "/subscription/sub/position/1", "", 200, ""},
		{"reader", "PUT " + acmeOrders + "/subscription/more", "", 204, ""},
		{"reader", "POST " + acmeNamespace + "/clearBacklog", "", 204, ""},
		{"reader", "POST /topics/persistent/acme/ns/orders", oneMessage, 401, "[PRODUCE]"},
		{"reader", "PUT " + acmeTopics + "/new", "", 403, "Unauthorized to validateNamespaceOperation for operation [CREATE_TOPIC] on namespace [acme/ns]"},
		{"reader", "POST " + acmeTopics + "/split/partitions", "4", 403, "Unauthorized to validateTopicPolicyOperation"},
		{"reader", "GET " + acmeNamespace + "/retention", "", 403, "Unauthorized to validateNamespacePolicyOperation for operation [READ]"},
		{"reader", "POST " + acmeOrders + "/permissions/reader", `["produce"]`, 401, "Don't have permission to administrate resources on this tenant"},
		{"reader", "GET /admin/v2/namespaces/acme", "", 401, "Unauthorized to validateTenantOperation"},
		{"reader", "GET /admin/persistent/acme/standalone/ns/orders/stats", "", 401, ""},
		{"local", "POST " + acmeOrders + "/messages", oneMessage, 200, ""},
		{"local", "POST " + acmeTopics + "/split-partition-1/messages", oneMessage, 200, ""},
		{"local", "PUT " + acmeOrders + "-partition-7/subscription/sub", "", 401, ""},
		{"local", "GET " + acmeTopics + "/missing/partitions?checkAllowAutoCreation=true", "", 401, ""},
		{"local", "GET " + acmeTopics, "", 403, "[GET_TOPICS]"},
		{"acme-admin", "GET /admin/v2/tenants/acme", "", 401, "super-user"},
		{"acme-admin", "PUT /admin/persistent/acme/elsewhere/ns/orders", "", 403, "elsewhere"},
		{"acme-admin", "PUT /admin/persistent/acme/elsewhere/ns/orders/subscription/sub", "", 401, ""},
		{"acme-admin", "PUT /admin/persistent/fresh/standalone/ns/orders", "", 403, ""},
		{pulsubtest.Superuser, "GET /admin/v2/clusters/elsewhere", "", 404, ""},
		{pulsubtest.Superuser, "PUT /admin/persistent/fresh/elsewhere/ns/orders", "", 204, ""},
	} {
		method, path, _ := strings.Cut(c.call, " ")
		reply := srv.As(c.role).Do(method, path, c.body)
		assert.Equal(t, c.status, reply.Status, "%s as %s: %s", c.call, c.role, reply.Body)
		assert.Contains(t, reply.Reason(), c.reason, "%s as %s", c.call, c.role)
	}

	t.Run("subscription roles", func(*testing.T) {
		reader := srv.As("reader")
		admin.Expect(http.StatusNoContent, http.MethodPost, acmeNamespace+"/permissions/subscription/sub", `["local"]`)
		srv.As("local").Expect(http.StatusOK, http.MethodPost, acmeOrders+"/subscription/sub/receive", nil)
		reader.Expect(http.StatusOK, http.MethodPost, acmeOrders+"/subscription/more/receive", nil)
		reader.Expect(http.StatusUnauthorized, http.MethodPost, acmeOrders+"/subscription/%2573ub/receive", nil)
		reader.Expect(http.StatusUnauthorized, http.MethodPost, acmeOrders+"/all_subscription/expireMessages/0", nil)
		reader.Expect(http.StatusForbidden, http.MethodPost, acmeNamespace+"/clearBacklog", nil)
		reader.Expect(http.StatusForbidden, http.MethodPost, acmeNamespace+"/unsubscribe/sub", nil)
		admin.Expect(http.StatusNoContent, http.MethodPost, acmeNamespace+"/subscriptionAuthMode", `"Prefix"`)
		reader.Expect(http.StatusUnauthorized, http.MethodPost, acmeOrders+"/subscription/more/receive", nil)
		reader.Expect(http.StatusNoContent, http.MethodPut, acmeOrders+"/subscription/reader-own", nil)
	})

	t.Run("whoami", func(t *testing.T) {
		whoami := func(c pulsubtest.Client) string {
			return c.Expect(http.StatusOK, http.MethodGet, "/pulsub/v1/whoami", nil).Body
		}
		require.JSONEq(t, `{"authentication":true,"role":null,"superuser":false,"tenants":[]}`, whoami(srv.Client))
		require.JSONEq(t, `{"authentication":true,"role":"acme-admin","superuser":false,"tenants":["acme"]}`, whoami(admin))
		require.JSONEq(t, `{"authentication":true,"role":"root","superuser":true,"tenants":["acme","fresh","public"]}`, whoami(srv.As(pulsubtest.Superuser)))
		refused := srv.WithHeader("Authorization", "Bearer wrong").Expect(http.StatusUnauthorized, http.MethodGet, "/pulsub/v1/whoami", nil)
		require.Equal(t, "Bearer", refused.Header.Get("WWW-Authenticate"))
		open := srv.Replica(func(o *server.Options) { o.Auth.SecretFile = "" })
		require.JSONEq(t, `{"authentication":false,"role":null,"superuser":true,"tenants":["acme","fresh","public"]}`, whoami(open.Client))
	})

	t.Run("anonymous role", func(*testing.T) {
		lenient := srv.Replica(func(o *server.Options) { o.Auth.AnonymousRole = "writer" })
		lenient.Expect(http.StatusOK, http.MethodPost, acmeOrders+"/messages", oneMessage)
		lenient.Expect(http.StatusForbidden, http.MethodDelete, acmeOrders, nil)
		lenient.WithHeader("Authorization", "Bearer wrong").Expect(http.StatusUnauthorized, http.MethodPost, acmeOrders+"/messages", oneMessage)
	})
}

// socketAs puts the token in the query, as a browser has to.
func socketAs(t *testing.T, srv *pulsubtest.Server, token, path string) (*sockettest.Socket, sockettest.Handshake) {
	t.Helper()
	if !strings.Contains(path, "?") {
		path += "?"
	}
	return sockettest.Try(t, srv.URL+path+"&token="+token, nil)
}

func TestASocketNeedsAllThatItTouches(t *testing.T) {
	srv, _ := startAcme(t)
	addTenant(srv, "rival")
	const consumer, several = "/ws/v2/consumer/persistent/acme/ns/orders/sub?subscriptionType=Shared", "/ws/v3/consumer/sub?subscriptionType=Shared"
	for _, c := range []struct {
		role, path string
		status     int
	}{
		{"writer", "/ws/v2/producer/persistent/acme/ns/new", 101},
		{"local", "/ws/v2/producer/persistent/acme/ns/newer", 403},
		{"reader", "/ws/v2/producer/persistent/acme/ns/orders", 403},
		{"reader", "/ws/v2/reader/persistent/acme/ns/orders", 101},
		{"writer", "/ws/v2/reader/persistent/acme/ns/orders", 403},
		{"reader", consumer, 101},
		{"reader", consumer + "&maxRedeliverCount=1", 403},
		{"acme-admin", consumer + "&maxRedeliverCount=1", 101},
		{"acme-admin", consumer + "&maxRedeliverCount=1&deadLetterTopic=rival/ns/orders", 403},
		{"local", several + "&topics=acme/ns/orders", 101},
		{"acme-admin", several + "&topics=acme/ns/orders,rival/ns/orders", 403},
		{"reader", several + "&topicsPattern=persistent://acme/ns/ord.*", 101},
		{"local", several + "&topicsPattern=persistent://acme/ns/ord.*", 403},
		{"acme-admin", several + "&topicsPattern=persistent://rival/ns/.*", 403},
	} {
		_, handshake := socketAs(t, srv, pulsubtest.Token(t, c.role), c.path)
		assert.Equal(t, c.status, handshake.Status, "%s as %s: %s", c.path, c.role, handshake.Body)
		assert.Empty(t, handshake.Header.Get("Warning"))
	}
}

func TestWhatLastsEndsWithItsGrantOrItsToken(t *testing.T) {
	srv, admin := startAcme(t)
	admin.Publish(acmeOrders, "first")
	other := srv.Replica()
	open := func(token, path string) *sockettest.Socket {
		socket, handshake := socketAs(t, other, token, path)
		require.NotNil(t, socket, handshake.Body)
		return socket
	}
	reader := pulsubtest.Token(t, "reader")
	producer := open(pulsubtest.Token(t, "writer"), "/ws/v2/producer/persistent/acme/ns/orders")
	revoked := []*sockettest.Socket{
		open(reader, "/ws/v2/consumer/persistent/acme/ns/orders/one"), open(reader, "/ws/v3/consumer/two?topicsPattern=persistent://acme/ns/.*"),
		open(reader, "/ws/v2/reader/persistent/acme/ns/orders"),
	}
	require.Equal(t, "ok", producer.Publish("second", "").Result)
	for _, socket := range revoked {
		require.Equal(t, []string{"second"}, socket.Take(1))
	}
	admin.Expect(http.StatusNoContent, http.MethodPut, acmeOrders+"/subscription/idle", nil)
	waiting := make(chan pulsubtest.Reply, 1)
	ctx, cancel := context.WithTimeout(t.Context(), pulsubtest.Patience)
	defer cancel()
	go func(c pulsubtest.Client) {
		reply, _ := c.Try(ctx, http.MethodPost, acmeOrders+"/subscription/idle/receive?wait=300", nil)
		waiting <- reply
	}(other.As("reader"))
	pulsubtest.Eventually(t, "the receive waits", func() bool { return len(admin.Stats(acmeOrders).Subscriptions["idle"].Consumers) > 0 })

	admin.Expect(http.StatusNoContent, http.MethodDelete, acmeNamespace+"/permissions/reader", nil)
	other.As("reader").Expect(http.StatusUnauthorized, http.MethodGet, acmeOrders+"/partitions", nil)
	for _, socket := range revoked {
		require.Contains(t, socket.Closed(websocket.StatusPolicyViolation), "Unauthorized")
	}
	require.Equal(t, http.StatusUnauthorized, (<-waiting).Status)
	require.Equal(t, "ok", producer.Publish("third", "").Result)

	var expiring *sockettest.Socket
	pulsubtest.Eventually(t, "a socket opens before its token expires", func() bool {
		token, err := auth.Sign(pulsubtest.Secret, auth.Claims{Role: pulsubtest.Superuser, Expires: time.Now().Add(2 * time.Second)})
		require.NoError(t, err)
		expiring, _ = socketAs(t, other, token, "/ws/v2/producer/persistent/acme/ns/orders")
		return expiring != nil
	})
	require.Contains(t, expiring.Closed(websocket.StatusPolicyViolation), "expired")
}

func BenchmarkMetadataByRole(b *testing.B) {
	srv := pulsubtest.Start(b, pulsubtest.Authenticated(b))
	addTenant(srv, "acme")
	srv.As("acme-admin").Expect(http.StatusNoContent, http.MethodPost, acmeOrders+"/permissions/app", `["produce"]`)
	open := srv.Replica(func(o *server.Options) { o.Auth.SecretFile = "" })
	for _, c := range []struct {
		name, role string
		api        http.Handler
	}{{"off", "app", open.API}, {"superuser", pulsubtest.Superuser, srv.API}, {"granted", "app", srv.API}} {
		header := "Bearer " + pulsubtest.Token(b, c.role)
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetParallelism(16)
			b.RunParallel(func(pb *testing.PB) {
				request := httptest.NewRequestWithContext(b.Context(), http.MethodGet, acmeOrders+"/partitions", nil)
				request.Header.Set("Authorization", header)
				for pb.Next() {
					reply := httptest.NewRecorder()
					if c.api.ServeHTTP(reply, request); reply.Code != http.StatusOK {
						b.Error(reply.Body)
					}
				}
			})
		})
	}
}
