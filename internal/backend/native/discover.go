package native

import (
	"context"
	"iter"

	api "cloud.google.com/go/pubsub/v2/apiv1"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
)

// pageSize keeps a list to ten calls: Google allows 10,000 topics and as many subscriptions in a project.
const pageSize = 1000

// Topics lists the paths of a project's topics, without pulsub's. The empty project is the default one.
func (c *Connection) Topics(ctx context.Context, project string) (paths []string, err error) {
	if project, err = c.Project(project); err != nil {
		return nil, err
	}
	err = admin(ctx, &c.clients.Topics, func(ctx context.Context, client *api.TopicAdminClient) (err error) {
		listed := client.ListTopics(ctx, &pubsubpb.ListTopicsRequest{Project: project, PageSize: pageSize})
		paths, err = collect(listed.All(), func(t *pubsubpb.Topic) (string, bool) { return t.GetName(), !isOwned(t.GetName()) })
		return err
	})
	return paths, refusal(ctx, "list the topics of", project, err)
}

// Subscriptions lists a project's pull subscriptions, without those on pulsub's topics.
func (c *Connection) Subscriptions(ctx context.Context, project string) (infos []Info, err error) {
	if project, err = c.Project(project); err != nil {
		return nil, err
	}
	err = admin(ctx, &c.clients.Subscriptions, func(ctx context.Context, client *api.SubscriptionAdminClient) (err error) {
		listed := client.ListSubscriptions(ctx, &pubsubpb.ListSubscriptionsRequest{Project: project, PageSize: pageSize})
		infos, err = collect(listed.All(), func(s *pubsubpb.Subscription) (Info, bool) {
			info, refused := infoOf(s)
			return info, refused == nil
		})
		return err
	})
	return infos, refusal(ctx, "list the subscriptions of", project, err)
}

func collect[In, Out any](listed iter.Seq2[In, error], keep func(In) (Out, bool)) ([]Out, error) {
	kept := []Out{}
	for item, err := range listed {
		if err != nil {
			return nil, err
		}
		if out, ok := keep(item); ok {
			kept = append(kept, out)
		}
	}
	return kept, nil
}
