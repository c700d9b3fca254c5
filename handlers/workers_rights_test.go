package handlers_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/server"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
	"github.com/pulsub/pulsub/internal/workers"
	"github.com/pulsub/pulsub/internal/workers/pipe"
)

const (
	acmeWorkers = "/pulsub/v1/workers/acme/"
	ownTopic    = "persistent://acme/ns/orders"
	rivalTopic  = "persistent://rival/ns/orders"
	rivalOrders = "/admin/v2/persistent/rival/ns/orders"
)

func addressedTo(topic string) string {
	return fmt.Sprintf(`{"messages":[{"payload":"a"},{"payload":"b","properties":{"gcp.pubsub.topicName":%q}}]}`, topic)
}

func statusOf(c pulsubtest.Client, path string) workers.Status {
	var worker workers.Worker
	c.JSON(http.MethodGet, path, nil, &worker)
	return worker.Status
}

func TestAWorkerReachesNoFurtherThanItsAuthorAndItsCaller(t *testing.T) {
	srv, admin := startAcme(t, func(o *server.Options) { o.Webhooks = map[string]pipe.Webhook{"hook": {URL: "http://127.0.0.1:1"}} })
	addTenant(srv, "rival")
	root := srv.As(pulsubtest.Superuser)
	for _, refused := range []settings{
		{"kind": "publish", "topic": rivalTopic},
		{"kind": "publish", "topic": ownTopic, "errorTopic": rivalTopic},
		{"kind": "publish", "topic": "native-topic"},
		{"kind": "publish", "connection": "default"},
		{"kind": "publish", "topic": "persistent://acme/elsewhere/ns/orders", "createTopic": true},
		{"kind": "consume", "subscription": "native-subscription"},
		{"kind": "consume", "subscription": "sub", "topic": rivalTopic},
		{"kind": "consume", "subscription": "sub", "topic": ownTopic, "targetTopic": rivalTopic},
		{"kind": "consume", "subscription": "sub", "topic": ownTopic, "targetTopic": ownTopic + "2", "deadLetterTopic": rivalTopic},
		{"kind": "consume", "subscription": "sub", "topic": ownTopic, "webhook": "hook"},
	} {
		reply := admin.Do(http.MethodPut, acmeWorkers+"feed", refused)
		assert.Equal(t, http.StatusUnauthorized, reply.Status, "%v: %s", refused, reply.Body)
	}

	admin.Expect(http.StatusNoContent, http.MethodPut, acmeWorkers+"feed", settings{"kind": "publish", "topic": ownTopic})
	admin.Expect(http.StatusNoContent, http.MethodPut, acmeWorkers+"drain", settings{"kind": "consume", "topic": ownTopic, "subscription": "sub"})
	admin.Expect(http.StatusNoContent, http.MethodPut, acmeTopics+"/other", nil)
	other := srv.Replica()
	for _, overreach := range [][2]string{
		{"local", "persistent://acme/ns/other"}, {"acme-admin", rivalTopic}, {"acme-admin", "native-topic"}, {pulsubtest.Superuser, rivalTopic},
	} {
		other.As(overreach[0]).Expect(http.StatusUnauthorized, http.MethodPost, acmeWorkers+"feed/messages", addressedTo(overreach[1]))
	}
	require.Equal(t, workers.Status{State: workers.Running, ETag: etagAt(admin, acmeWorkers+"feed"), Replica: srv.URL, Author: "acme-admin"},
		statusOf(admin, acmeWorkers+"feed"))
	other.As("writer").Expect(http.StatusOK, http.MethodPost, acmeWorkers+"feed/messages", addressedTo("persistent://acme/ns/other"))
	other.As("writer").Expect(http.StatusUnauthorized, http.MethodPost, acmeWorkers+"drain/receive", nil)
	other.As("reader").Expect(http.StatusUnauthorized, http.MethodPost, acmeWorkers+"feed/messages", oneMessage)
	other.As("reader").Expect(http.StatusOK, http.MethodPost, acmeWorkers+"drain/receive?wait=0", nil)
	other.As("reader").Expect(http.StatusUnauthorized, http.MethodPost, acmeWorkers+"drain/stop", nil)

	// A tenant's admin can stop what a superuser has put there, and cannot borrow its rights.
	root.Expect(http.StatusNoContent, http.MethodPut, acmeWorkers+"spy", settings{"kind": "consume", "topic": rivalTopic, "subscription": "sub"})
	admin.Expect(http.StatusUnauthorized, http.MethodPost, acmeWorkers+"spy/receive?wait=0", nil)
	admin.Expect(http.StatusNoContent, http.MethodPost, acmeWorkers+"spy/stop", nil)
	admin.Expect(http.StatusUnauthorized, http.MethodPost, acmeWorkers+"spy/start", nil)
}

func TestAWorkerFailsOnceItsAuthorLacksTheRights(t *testing.T) {
	srv, admin := startAcme(t)
	addTenant(srv, "rival")
	root, rival := srv.As(pulsubtest.Superuser), srv.As("rival-admin")
	awaitFailure := func(name, why string) {
		pulsubtest.Eventually(t, name+" fails", func() bool { return statusOf(root, acmeWorkers+name).State == workers.Failed })
		require.Contains(t, statusOf(root, acmeWorkers+name).LastError, why)
	}
	copying := settings{"kind": "consume", "topic": rivalTopic, "subscription": "sub", "targetTopic": ownTopic}

	rival.Expect(http.StatusNoContent, http.MethodPost, rivalOrders+"/permissions/acme-admin", `["consume"]`)
	admin.Expect(http.StatusNoContent, http.MethodPut, acmeWorkers+"copy", copying)
	rival.Publish(rivalOrders, "shared")
	require.Equal(t, []string{"shared"}, pulsubtest.Payloads(admin.Consume(acmeOrders+"/subscription/sub", 1)))
	rival.Expect(http.StatusNoContent, http.MethodDelete, rivalOrders+"/permissions/acme-admin", nil)
	awaitFailure("copy", "only the rights of the role acme-admin")
	root.Expect(http.StatusNoContent, http.MethodPut, acmeWorkers+"copy", copying)
	require.Equal(t, pulsubtest.Superuser, statusOf(root, acmeWorkers+"copy").Author)

	open := srv.Replica(func(o *server.Options) { o.Auth.SecretFile = "" })
	open.Expect(http.StatusNoContent, http.MethodPut, acmeWorkers+"old", settings{"kind": "publish", "topic": ownTopic})
	open.Expect(http.StatusNoContent, http.MethodPut, acmeWorkers+"stray", settings{"kind": "publish", "topic": rivalTopic})
	open.Shutdown()
	awaitFailure("stray", "put without authentication")
	admin.Expect(http.StatusOK, http.MethodPost, acmeWorkers+"old/messages", oneMessage)

	admin.Expect(http.StatusNoContent, http.MethodPut, acmeWorkers+"old", settings{"kind": "publish", "topic": ownTopic})
	root.Expect(http.StatusNoContent, http.MethodPost, "/admin/v2/tenants/acme", `{"adminRoles":["successor"],"allowedClusters":["standalone"]}`)
	awaitFailure("old", "permission to administrate")
}

func TestWorkersOfTwoTenantsKeepTheirOwnSequenceIDs(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	topic := srv.CreateTopic("orders", 0, "sub")
	srv.Expect(http.StatusNoContent, http.MethodPost, topic+"/deduplicationEnabled", "true")
	// The worker of the topic's own tenant has the series of the bare name.
	srv.Expect(http.StatusOK, http.MethodPost, topic+"/messages", `{"producerName":"feed","messages":[{"payload":"stored","sequenceId":1}]}`)
	for _, c := range []struct {
		tenant string
		host   *pulsubtest.Server
	}{{"public", srv}, {"near", srv}, {"far", srv.Replica()}} {
		srv.Do(http.MethodPut, "/admin/v2/tenants/"+c.tenant, `{"allowedClusters":["standalone"]}`)
		worker := "/pulsub/v1/workers/" + c.tenant + "/feed"
		c.host.Expect(http.StatusNoContent, http.MethodPut, worker, settings{"kind": "publish", "topic": "persistent://public/default/orders"})
		for range 2 {
			c.host.Expect(http.StatusOK, http.MethodPost, worker+"/messages", settings{"producerName": "feed", "messages": []settings{{"payload": c.tenant, "sequenceId": 1}}})
		}
	}
	require.EqualValues(t, 3, srv.Stats(topic).MsgInCounter)
	require.Equal(t, []string{"stored", "near", "far"}, pulsubtest.Payloads(srv.Consume(topic+"/subscription/sub", 3)))
}
