package handlers

import (
	"cmp"

	"github.com/gin-gonic/gin"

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

func (a *API) addIngestRoutes(ingest *gin.RouterGroup) {
	ingest.GET("/rejects", a.serve(a.listRejects))
	ingest.DELETE("/rejects", a.serve(a.deleteRejects))
}

func (a *API) listRejects(r *request) error {
	topic, topicErr := r.topicParameter()
	after, afterErr := r.bounded("after", 0, 0, maxRejectID)
	most, maxErr := r.bounded("max", defaultPage, 1, maxPage)
	if err := cmp.Or(r.onlyParameters("topic", "after", "max"), topicErr, afterErr, maxErr); err != nil {
		return err
	}
	rejects, err := a.Owner.Rejects(r.ctx, topic, int64(after), most)
	rendered := make([]rejectedMessage, len(rejects))
	for i, reject := range rejects {
		rendered[i] = rejectedMessage{ID: reject.ID, GoogleMessageID: reject.GoogleID, PublishTime: stats.Time(reject.TakenAt), Reason: reject.Reason}
		kept := pulsar.Message{Payload: reject.Payload, Key: reject.Key, HasKey: reject.HasKey, Properties: reject.Properties, Attributes: reject.Attributes}
		rendered[i].Message = kept.JSON(pulsar.AlwaysBase64)
	}
	return r.json(map[string]any{"rejects": rendered}, err)
}

// deleteRejects needs an id, so that it takes none that came after the caller looked.
func (a *API) deleteRejects(r *request) error {
	topic, topicErr := r.topicParameter()
	upTo, upToErr := r.bounded("upTo", 0, 1, maxRejectID)
	if upToErr == nil && upTo == 0 {
		upToErr = pulsar.Refuse(pulsar.Invalid, "The parameter upTo must be the id of the last rejected message to delete")
	}
	if err := cmp.Or(r.onlyParameters("topic", "upTo"), topicErr, upToErr); err != nil {
		return err
	}
	return r.done(a.Owner.DeleteRejects(r.ctx, topic, int64(upTo)))
}
