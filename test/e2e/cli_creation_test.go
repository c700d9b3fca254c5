package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/app/cli"
	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

func TestProduceCreatesATopicAsItsNamespaceSaysForARoleThatMayOnlyProduce(t *testing.T) {
	t.Parallel()
	const namespace = "/admin/v2/namespaces/public/default"
	s := userShell{Server: pulsubtest.Start(t, pulsubtest.Authenticated(t)), t: t, dir: t.TempDir()}
	root := s.As(pulsubtest.Superuser)
	root.Expect(204, "POST", namespace+"/permissions/writer", `["produce"]`)
	produce := func(role string) string {
		return "echo a | pulsub produce --token " + pulsubtest.Token(t, role) + " --topic ${T}"
	}

	root.Expect(204, "POST", namespace+"/autoTopicCreation", `{"allowAutoTopicCreation":true,"topicType":"partitioned","defaultNumPartitions":3}`)
	s.fails(1, produce("stranger"), "PRODUCE")
	s.run(produce("writer"))
	require.Equal(t, 3, root.Partitions(pulsubtest.Namespace+"/orders"))

	root.Expect(204, "POST", namespace+"/autoTopicCreation", `{"allowAutoTopicCreation":false}`)
	s.run(produce("writer"))
	s.fails(cli.ExitNotFound, produce(pulsubtest.Superuser)+"z", "ordersz does not exist and cannot be auto-created")
	require.NotContains(t, root.Expect(200, "GET", namespace+"/topics", nil).Body, "ordersz")
}
