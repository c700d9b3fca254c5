package pulsubtest

import (
	"net/http"
	"net/url"
)

// CreateDirect adds a subscription for Google's own clients to a topic's path, from its latest message.
func (c Client) CreateDirect(topic, subscription string) {
	c.t.Helper()
	c.Expect(http.StatusNoContent, http.MethodPut, topic+"/subscription/"+subscription,
		map[string]any{"properties": map[string]string{"pulsub.kind": "direct"}})
}

// IngestTopic gives the Google path of the ingest topic behind a name, or "".
func (c Client) IngestTopic(name string) string {
	c.t.Helper()
	var reply struct{ Ingest struct{ Topic string } }
	c.JSON(http.MethodGet, "/pulsub/v1/resources?topic="+url.QueryEscape(name), nil, &reply)
	return reply.Ingest.Topic
}
