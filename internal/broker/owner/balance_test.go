package owner

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/control/replica"
	"github.com/pulsub/pulsub/store"
)

func TestAPinnedTopicIsNotHandedOver(t *testing.T) {
	longAgo := time.Now().Add(-time.Hour)
	o := &Owner{topics: map[int64]*Topic{}}
	idle := []replica.Peer{{}}
	var unpin func()
	for id := range int64(4) {
		topic := &Topic{loadedAt: longAgo, clients: newClients()}
		topic.view.Store(&view{meta: &store.Topic{}})
		topic.touch()
		o.topics[id], unpin = topic, topic.Pin()
	}
	require.Empty(t, o.surplus(idle, time.Minute))
	unpin()
	require.Equal(t, []*Topic{o.topics[3]}, o.surplus(idle, time.Minute))
}
