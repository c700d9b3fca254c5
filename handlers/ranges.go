package handlers

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/internal/broker/owner"
	"github.com/pulsub/pulsub/internal/front/framing"
	"github.com/pulsub/pulsub/internal/pulsar"
)

const framedProducer = "FramedProducer"

// rangeRoutes are for readers that keep their own offsets, as the Spark source does.
type rangeRoutes struct {
	*API
	ranges *owner.Ranges
}

func (a *API) addRangeRoutes(group *gin.RouterGroup) {
	routes := rangeRoutes{API: a, ranges: owner.NewRanges(a.Owner)}
	group.GET("/offsets", a.onSource(routes.offsets))
	group.POST("/plan", a.onSource(routes.plan))
	group.GET("/messages", a.admitWaiting, a.onSource(routes.stream))
	group.POST("/messages", a.serve(a.publishFramed))
	group.PUT("/claim", a.onSource(routes.claim))
	group.DELETE("/claim", a.onSource(routes.release))
	group.POST("/commit", a.onSource(routes.commit))
}

func (a *API) onSource(handle func(*request, owner.Source) error) gin.HandlerFunc {
	return a.serve(func(r *request) error {
		topic, err := r.topicParameter()
		if err != nil {
			return err
		}
		name := r.gin.Query("subscription")
		if name == "" {
			return pulsar.Refuse(pulsar.Invalid, "The parameter subscription must name one of the topic's subscriptions")
		}
		if err := pulsar.CheckSubscriptionName(name); err != nil {
			return err
		}
		return handle(r, owner.Source{Topic: topic, Subscription: name})
	})
}

// count reads a query parameter that is not negative. Unlike number it is exact above 2^53.
func (r *request) count(name string, unset, most int64) (int64, error) {
	text := r.gin.Query(name)
	if text == "" && unset >= 0 {
		return unset, nil
	}
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil || value < 0 || value > most {
		return 0, pulsar.Refuse(pulsar.Invalid, "The parameter %s must be a whole number from 0 to %d, not %q", name, most, shorten([]byte(text)))
	}
	return value, nil
}

// required is count's default for a parameter that has none.
const required = -1

func (a rangeRoutes) offsets(r *request, source owner.Source) error {
	var since *time.Time
	if r.gin.Query("since") != "" {
		millis, err := r.count("since", required, math.MaxInt64)
		if err != nil {
			return err
		}
		since = new(time.UnixMilli(millis))
	}
	return r.json(a.ranges.Offsets(r.ctx, source, since))
}

func (a rangeRoutes) plan(r *request, source owner.Source) error {
	var step owner.Step
	if err := r.decodeStrictly(&step); err != nil {
		return err
	}
	return r.json(a.ranges.Plan(r.ctx, source, step))
}

func (r *request) claimant() owner.Claimant {
	return owner.Claimant{Query: r.gin.Query("query"), Run: r.gin.Query("run"), Client: r.client("")}
}

func (a rangeRoutes) claim(r *request, source owner.Source) error {
	takeOver, err := r.flag("takeOver", false)
	if err != nil {
		return err
	}
	return r.done(a.ranges.Claim(r.ctx, source, r.claimant(), takeOver))
}

func (a rangeRoutes) release(r *request, source owner.Source) error {
	return r.done(a.ranges.Release(r.ctx, source, r.claimant()))
}

func (a rangeRoutes) commit(r *request, source owner.Source) error {
	var progress owner.Progress
	if err := r.decodeStrictly(&progress); err != nil {
		return err
	}
	if len(progress.To) == 0 {
		return pulsar.Refuse(pulsar.Invalid, `The request body must say how far each partition has been read, as in {"to":{"0":{"offset":12}}}`)
	}
	return r.done(a.ranges.Commit(r.ctx, source, r.claimant(), progress))
}

// publishFramed answers 204 once all messages are durable. After any other answer some of them may be.
func (a *API) publishFramed(r *request) error {
	topic, err := r.topicParameter()
	if err == nil {
		err = a.admit(r)
	}
	if err != nil {
		return err
	}
	publication := &pulsar.Publication{Topic: topic, Client: r.producer(r.gin.Query("producerName"), framedProducer)}
	if publication.Hashing, err = pulsar.ParseHashingScheme(r.gin.Query("hashingScheme")); err != nil {
		return err
	}
	if publication.Messages, err = r.framedMessages(); err != nil {
		return err
	}
	results, err := a.Owner.Publish(r.ctx, publication)
	for _, result := range results {
		err = cmp.Or(err, result.Err)
	}
	return r.done(err)
}

var errNotPublish = errors.New("it may only have frames of the kind P, and then one of the kind E")

func (r *request) framedMessages() (messages []*pulsar.Message, err error) {
	if !r.bodyRead {
		if err := r.readRaw(MaxPublishBody); err != nil {
			return nil, err
		}
	}
	frames, err := framing.Decode(r.body, MaxBatch)
	for _, frame := range frames {
		if frame.Kind != framing.Publish && frame.Kind != framing.End {
			err = errNotPublish
		}
		for i := range frame.Entries {
			messages = append(messages, &frame.Entries[i].Message)
		}
	}
	if err != nil {
		return nil, pulsar.Refuse(pulsar.Invalid, "The request body is not a stream of frames to publish, so nothing was stored: %v", err)
	}
	return messages, nil
}
