package own

import (
	"errors"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/handlers/rest"
	"github.com/pulsub/pulsub/internal/admin/topics"
	"github.com/pulsub/pulsub/internal/pulsar"
)

func (a *routes) addLiteRoutes(own *gin.RouterGroup) {
	own.GET("/capacity", a.OnTopicParameter(rest.Shows(a.Topics.Capacity)))
	own.Match([]string{http.MethodPut, http.MethodPost}, "/capacity", a.OnTopicParameter(a.setCapacity))
	own.POST("/adoptions", a.Serve(a.adopt))
}

func (a *routes) setCapacity(r *rest.Request, topic pulsar.Topic) error {
	var body struct {
		PublishMiBPerSec   *float64 `json:"publishMiBPerSec"`
		SubscribeMiBPerSec *float64 `json:"subscribeMiBPerSec"`
		StorageGiB         *float64 `json:"storageGiB"`
		// A caller may send back all that it read. These measure, and set nothing.
		BacklogQuotaBytes, StorageQuotaByteLimit           *float64
		PublishQuotaUtilization, SubscribeQuotaUtilization *float64
	}
	if err := r.DecodeStrictly(&body); err != nil {
		if refusal, ok := errors.AsType[*pulsar.Error](err); ok {
			return pulsar.Refuse(refusal.Kind, "%s. A capacity has %s", refusal.Reason, topics.CapacityRanges)
		}
		return err
	}
	if body.StorageQuotaByteLimit != nil || body.BacklogQuotaBytes != nil || body.PublishQuotaUtilization != nil || body.SubscribeQuotaUtilization != nil {
		r.Warn("The warning figures in the request were left aside: they cannot be set")
	}
	return r.JSON(a.Topics.SetCapacity(r.Ctx, topic, topics.CapacityChange{
		PublishMiBPerSec: body.PublishMiBPerSec, SubscribeMiBPerSec: body.SubscribeMiBPerSec, StorageGiB: body.StorageGiB,
	}))
}

func (a *routes) adopt(r *rest.Request) error {
	var body struct {
		Topic string `json:"topic"`
		topics.Adoption
	}
	if err := r.DecodeStrictly(&body); err != nil {
		return err
	}
	if body.Topic == "" {
		return pulsar.Refuse(pulsar.Invalid, `The request must give a Pulsar name and a Lite topic, such as {"topic":"persistent://public/default/orders","liteTopic":"orders"}`)
	}
	name, err := pulsar.ParseTopic(body.Topic)
	if err != nil {
		return err
	}
	return r.JSON(a.Topics.Adopt(r.Ctx, name, body.Adoption))
}
