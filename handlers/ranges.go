package handlers

import (
	"cmp"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/internal/front/framing"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/session/ranges"
)

const framedProducer = "FramedProducer"

// addRangeRoutes serves readers that keep their own offsets, as the Spark source does.
func (a *API) addRangeRoutes(group *gin.RouterGroup) {
	group.GET("/offsets", a.onSource(a.offsets))
	group.POST("/plan", a.onSource(a.plan))
	group.GET("/messages", a.admitWaiting, a.onSource(a.stream))
	group.POST("/messages", a.serve(a.publishFramed))
	group.PUT("/claim", a.onSource(a.claim))
	group.DELETE("/claim", a.onSource(a.release))
	group.POST("/commit", a.onSource(a.commit))
}

func (a *API) onSource(handle func(*request, ranges.Source) error) gin.HandlerFunc {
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
		return handle(r, ranges.Source{Topic: topic, Subscription: name})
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

func (a *API) offsets(r *request, source ranges.Source) error {
	var since *time.Time
	if r.gin.Query("since") != "" {
		millis, err := r.count("since", required, math.MaxInt64)
		if err != nil {
			return err
		}
		since = new(time.UnixMilli(millis))
	}
	return r.json(a.Ranges.Offsets(r.ctx, source, since))
}

func (a *API) plan(r *request, source ranges.Source) error {
	var step ranges.Step
	if err := r.decodeStrictly(&step); err != nil {
		return err
	}
	return r.json(a.Ranges.Plan(r.ctx, source, step))
}

func (r *request) claimant() ranges.Claimant {
	return ranges.Claimant{Query: r.gin.Query("query"), Run: r.gin.Query("run"), Client: r.client("")}
}

func (a *API) claim(r *request, source ranges.Source) error {
	takeOver, err := r.flag("takeOver", false)
	if err != nil {
		return err
	}
	return r.done(a.Ranges.Claim(r.ctx, source, r.claimant(), takeOver))
}

func (a *API) release(r *request, source ranges.Source) error {
	return r.done(a.Ranges.Release(r.ctx, source, r.claimant()))
}

func (a *API) commit(r *request, source ranges.Source) error {
	var progress ranges.Progress
	if err := r.decodeStrictly(&progress); err != nil {
		return err
	}
	if len(progress.To) == 0 {
		return pulsar.Refuse(pulsar.Invalid, `The request body must say how far each partition has been read, as in {"to":{"0":{"offset":12}}}`)
	}
	return r.done(a.Ranges.Commit(r.ctx, source, r.claimant(), progress))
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
	results, err := a.Sessions.Publish(r.ctx, publication)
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
