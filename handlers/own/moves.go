package own

import (
	"cmp"
	"encoding/json"
	"math"
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/handlers/rest"
	"github.com/pulsub/pulsub/internal/pulsar"
)

const maxMovesListed = 1000

func (a *routes) addMoveRoutes(moves *gin.RouterGroup) {
	moves.GET("", a.Serve(a.listMoves))
	moves.POST("", a.Serve(a.beginMove))
	moves.GET("/:move", a.onMove(rest.Shows(a.Moves.Get)))
	moves.DELETE("/:move", a.onMove(rest.Does(a.Moves.Cancel)))
	moves.DELETE("/:move/source", a.onMove(a.deleteMoveSource))
}

func (a *routes) onMove(handle func(*rest.Request, int64) error) gin.HandlerFunc {
	return a.Serve(func(r *rest.Request) error {
		id, err := strconv.ParseInt(r.Param("move"), 10, 64)
		if err != nil {
			return pulsar.Refuse(pulsar.Invalid, "A move is named by its id, which GET /pulsub/v1/moves shows, not by %q", rest.Shorten([]byte(r.Param("move"))))
		}
		return handle(r, id)
	})
}

func (a *routes) listMoves(r *rest.Request) error {
	var name string
	if r.Gin.Query("topic") != "" {
		topic, err := r.TopicParameter()
		if err != nil {
			return err
		}
		name = topic.String()
	}
	const anyID = 1 << 53
	below, belowErr := r.Number("below", anyID, 1, anyID)
	limit, limitErr := r.Number("limit", maxMovesListed, 1, maxMovesListed)
	if err := cmp.Or(belowErr, limitErr); err != nil {
		return err
	}
	return r.JSON(a.Moves.List(r.Ctx, name, int64(math.Ceil(below)), int(limit)))
}

func (a *routes) beginMove(r *rest.Request) error {
	var body struct {
		Topic   string `json:"topic"`
		Cluster string `json:"cluster"`
		DryRun  bool   `json:"dryRun"`
	}
	if err := r.DecodeStrictly(&body); err != nil {
		return err
	}
	if body.Topic == "" || body.Cluster == "" {
		return pulsar.Refuse(pulsar.Invalid, `The body needs a topic and a cluster, such as {"topic":"persistent://public/default/orders","cluster":"standalone"}`)
	}
	topic, topicErr := pulsar.ParseTopic(body.Topic)
	dryRun, flagErr := r.Flag("dryRun", false)
	if err := cmp.Or(topicErr, flagErr); err != nil {
		return err
	}
	if dryRun || body.DryRun {
		return r.JSON(a.Moves.Plan(r.Ctx, topic, body.Cluster))
	}
	status, err := a.Moves.Begin(r.Ctx, topic, body.Cluster)
	if err != nil {
		return err
	}
	reply, err := json.Marshal(status)
	if err == nil {
		r.Gin.Header("Location", "/pulsub/v1/moves/"+strconv.FormatInt(status.ID, 10))
		r.Send(http.StatusAccepted, rest.JSONType, reply)
	}
	return err
}

func (a *routes) deleteMoveSource(r *rest.Request, id int64) error {
	force, err := r.Flag("force", false)
	if err != nil {
		return err
	}
	return r.Changed(a.Moves.DeleteSource(r.Ctx, id, force))
}
