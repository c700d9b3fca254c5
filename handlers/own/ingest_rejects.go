package own

import (
	"cmp"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/handlers/rest"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/pulsar/stats"
)

// maxRejectID is the largest whole number that every JSON reader keeps exact.
const maxRejectID = 1 << 53

type rejectedMessage struct {
	ID              int64  `json:"id"`
	GoogleMessageID string `json:"googleMessageId"`
	PublishTime     string `json:"publishTime"`
	Reason          string `json:"reason"`
	// Message is in the form that the REST producer takes.
	Message pulsar.MessageJSON `json:"message"`
}

func (a *routes) addIngestRoutes(ingest *gin.RouterGroup) {
	ingest.GET("/rejects", a.Serve(a.listRejects))
	ingest.DELETE("/rejects", a.Serve(a.deleteRejects))
}

func (a *routes) listRejects(r *rest.Request) error {
	topic, topicErr := r.TopicParameter()
	after, afterErr := r.Bounded("after", 0, 0, maxRejectID)
	most, maxErr := r.Bounded("max", rest.DefaultPage, 1, rest.MaxPage)
	if err := cmp.Or(r.OnlyParameters("topic", "after", "max"), topicErr, afterErr, maxErr); err != nil {
		return err
	}
	rejects, err := a.Owner.Rejects(r.Ctx, topic, int64(after), most)
	rendered := make([]rejectedMessage, len(rejects))
	for i, reject := range rejects {
		rendered[i] = rejectedMessage{ID: reject.ID, GoogleMessageID: reject.GoogleID, PublishTime: stats.Time(reject.TakenAt), Reason: reject.Reason}
		kept := pulsar.Message{Payload: reject.Payload, Key: reject.Key, HasKey: reject.HasKey, Properties: reject.Properties, Attributes: reject.Attributes}
		rendered[i].Message = kept.JSON(pulsar.AlwaysBase64)
	}
	return r.JSON(map[string]any{"rejects": rendered}, err)
}

// deleteRejects needs an id, so that it takes none that came after the caller looked.
func (a *routes) deleteRejects(r *rest.Request) error {
	topic, topicErr := r.TopicParameter()
	upTo, upToErr := r.Bounded("upTo", 0, 1, maxRejectID)
	if upToErr == nil && upTo == 0 {
		upToErr = pulsar.Refuse(pulsar.Invalid, "The parameter upTo must be the id of the last rejected message to delete")
	}
	if err := cmp.Or(r.OnlyParameters("topic", "upTo"), topicErr, upToErr); err != nil {
		return err
	}
	return r.Done(a.Owner.DeleteRejects(r.Ctx, topic, int64(upTo)))
}
