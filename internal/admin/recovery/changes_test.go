package recovery_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/pulsub/pulsub/internal/testkit/pulsubtest"
)

// Whatever is created, grown, subscribed and published since a backup, the resources and the backlogs are as they were.
func TestAnyChangesSinceTheBackupComeBack(t *testing.T) {
	t.Parallel()
	srv, random := pulsubtest.Start(t), rand.New(rand.NewPCG(13, 4))
	counts := map[string]int{}
	var backup []byte
	for step := range 60 {
		if step == 8 {
			backup = srv.Backup()
		}
		name := fmt.Sprint("t", random.IntN(1+step/15))
		topic := pulsubtest.Namespace + "/" + name
		switch count, choice := counts[name], random.IntN(8); {
		case count == 0:
			counts[name] = 1 + random.IntN(2)
			srv.CreateTopic(name, counts[name])
		case choice == 0:
			counts[name]++
			srv.Expect(204, "POST", topic+"/partitions", counts[name])
		case choice < 3:
			srv.Expect(204, "PUT", fmt.Sprint(topic, "/subscription/s", step), []any{nil, `{"ledgerId":-1,"entryId":-1}`}[choice-1])
		default:
			srv.Publish(fmt.Sprint(topic, "-partition-", random.IntN(count)), pulsubtest.Numbered("m", 1+random.IntN(3))...)
		}
	}
	state := func() map[string]any {
		all := map[string]any{}
		for name, count := range counts {
			all[name] = srv.Resources(name)
			for index := range count {
				partition := fmt.Sprint(pulsubtest.Namespace, "/", name, "-partition-", index)
				figures := srv.Stats(partition)
				all[partition] = figures.MsgInCounter
				for subscription, s := range figures.Subscriptions {
					all[partition+" "+subscription] = [2]any{s.MsgBacklog, s.BacklogSize}
				}
			}
		}
		return all
	}
	before := state()
	srv.Restore(backup)
	awaitHealth(t, srv.Client, "")
	require.Equal(t, before, state())
}

func TestATopicThatWasRepairedSinceItsCreateComesBack(t *testing.T) {
	t.Parallel()
	srv := pulsubtest.Start(t)
	backup := srv.Backup()
	topic := srv.CreateTopic("orders", 2, "s")
	google, err := pubsub.NewClient(t.Context(), "local", option.WithEndpoint(srv.PubSub.Addr()), option.WithoutAuthentication(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())))
	require.NoError(t, err)
	defer func() { require.NoError(t, google.Close()) }()
	require.NoError(t, google.TopicAdminClient.DeleteTopic(t.Context(), &pubsubpb.DeleteTopicRequest{Topic: srv.Resources("orders")[0].Topic}))
	srv.Expect(204, "POST", topic+"/createMissedPartitions", nil)
	srv.Publish(topic+"-partition-0", "repaired")
	srv.Publish(topic+"-partition-1", "untouched")
	srv.Restore(backup)

	awaitHealth(t, srv.Client, "")
	drain(t, srv, topic+"-partition-0", "s", "repaired")
	drain(t, srv, topic+"-partition-1", "s", "untouched")
}
