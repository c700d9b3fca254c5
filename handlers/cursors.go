package handlers

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/pulsub/pulsub/internal/pulsar"
)

func (a *API) addCursorRoutes(topic, subscription *gin.RouterGroup) {
	subscription.POST("/skip_all", a.onSubscription(a.clearBacklog))
	subscription.POST("/skip/:count", a.onSubscription(a.skip))
	subscription.POST("/expireMessages", a.onSubscription(a.expireToPosition))
	subscription.POST("/expireMessages/:seconds", a.onSubscription(a.expireOlder))
	subscription.POST("/resetcursor", a.onSubscription(a.resetToPosition))
	subscription.POST("/resetcursor/:time", a.onSubscription(a.resetToTime))
	subscription.GET("/position/:place", a.onSubscription(a.peek))
	subscription.POST("/analyzeBacklog", a.onSubscription(a.analyzeBacklog))

	topic.POST("/all_subscription/expireMessages/:seconds", a.onTopic(a.expireAllOlder))
	topic.GET("/examinemessage", a.onTopic(a.examine))
	topic.GET("/ledger/:ledger/entry/:entry", a.onTopic(a.getMessage))
	topic.GET("/lastMessageId", a.onTopic(a.lastMessageID))
	topic.GET("/messageid/:time", a.onTopic(a.messageIDByTime))
	topic.PUT("/backlogSize", a.onTopic(a.backlogSize))
	topic.POST("/terminate", a.onTopic(a.terminate))
	topic.POST("/terminate/partitions", a.onTopic(a.terminatePartitions))
	topic.DELETE("/truncate", a.onTopic(a.truncate))
	topic.PUT("/unload", a.onTopic(a.unload))
}

// whole reads a path segment that is a number.
func (r *request) whole(name string, least, most int64) (int64, error) {
	value, err := strconv.ParseInt(r.param(name), 10, 64)
	if err != nil || value < least || value > most {
		return 0, pulsar.Refuse(pulsar.Invalid, "The %s in the path must be a whole number from %d to %d, not %q", name, least, most, shorten([]byte(r.param(name))))
	}
	return value, nil
}

func (r *request) age() (time.Duration, error) {
	seconds, err := r.whole("seconds", 0, math.MaxInt32)
	return time.Duration(seconds) * time.Second, err
}

// time reads epoch milliseconds. Times beyond the year 9999 all mean the end.
func (r *request) time() (time.Time, error) {
	const lastMillis = 253402300799999
	millis, err := r.whole("time", math.MinInt64, math.MaxInt64)
	return time.UnixMilli(min(max(millis, 0), lastMillis)), err
}

// position is Pulsar's way to name a message in a request.
type position struct {
	LedgerID       *integer  `json:"ledgerId"`
	EntryID        *integer  `json:"entryId"`
	PartitionIndex *integer  `json:"partitionIndex"`
	Excluded       bool      `json:"excluded"`
	Properties     stringMap `json:"properties"`
}

var errNoPosition = pulsar.Refuse(pulsar.Invalid, `The request body must be a position with both ledgerId and entryId, or "earliest" or "latest"`)

// position also takes the words earliest and latest. It leaves the ids nil if the body names no position.
func (r *request) position() (p position, err error) {
	body, err := r.read(MaxAdminBody)
	if err != nil {
		return p, err
	}
	// A shell eats the quotes of curl -d "earliest".
	switch word := strings.ToLower(strings.Trim(string(body), `"`)); {
	case word == "earliest" || word == "latest":
		end := map[string]pulsar.Position{"earliest": pulsar.Earliest, "latest": pulsar.Latest}[word]
		return position{LedgerID: new(integer(end.Ledger)), EntryID: new(integer(end.Entry))}, nil
	case word == "" || word == "null":
		return p, nil
	case body[0] != '{':
		return p, errNoPosition
	}
	if err := unmarshal(body, &p); err != nil {
		return p, err
	}
	// An object with only other keys, such as {"messageId":"earliest"}, must not pass for "no position".
	onlyOtherKeys := p.LedgerID == nil && p.Properties == nil && bytes.ContainsRune(body, ':')
	if onlyOtherKeys || (p.LedgerID == nil) != (p.EntryID == nil) {
		return p, errNoPosition
	}
	return p, nil
}

// at is the message itself, and with after the place behind it.
func (p position) at(after bool) (pulsar.Position, error) {
	if p.LedgerID == nil {
		return pulsar.Position{}, errNoPosition
	}
	at := pulsar.Position{Ledger: int64(*p.LedgerID), Entry: int64(*p.EntryID)}
	if after && at.Entry < math.MaxInt64 {
		at.Entry++
	}
	return at, nil
}

func (a *API) clearBacklog(r *request, topic pulsar.Topic, subscription string) error {
	return r.done(a.Owner.ClearBacklog(r.ctx, topic, subscription))
}

func (a *API) skip(r *request, topic pulsar.Topic, subscription string) error {
	count, err := r.whole("count", 0, math.MaxInt64)
	if err != nil {
		return err
	}
	return r.done(a.Owner.Skip(r.ctx, topic, subscription, count))
}

func (a *API) expireOlder(r *request, topic pulsar.Topic, subscription string) error {
	age, err := r.age()
	if err != nil {
		return err
	}
	return r.done(a.Owner.ExpireOlder(r.ctx, topic, subscription, age))
}

func (a *API) expireAllOlder(r *request, topic pulsar.Topic) error {
	age, err := r.age()
	if err != nil {
		return err
	}
	return r.done(a.Owner.ExpireAllOlder(r.ctx, topic, age))
}

// expireToPosition expires the named message too, unless it is excluded.
func (a *API) expireToPosition(r *request, topic pulsar.Topic, subscription string) error {
	given, err := r.position()
	if err != nil {
		return err
	}
	id := pulsar.MessageID{}
	if _, id.Partition = topic.Split(); given.PartitionIndex != nil {
		id.Partition = int(*given.PartitionIndex)
	}
	if id.Position, err = given.at(!given.Excluded); err != nil {
		return err
	}
	return r.done(a.Owner.ExpireBefore(r.ctx, topic, subscription, id))
}

func (a *API) resetToTime(r *request, topic pulsar.Topic, subscription string) error {
	to, err := r.time()
	if err != nil {
		return err
	}
	return r.done(a.Owner.ResetToTime(r.ctx, topic, subscription, to))
}

// resetToPosition delivers the named message next, unless it is excluded.
func (a *API) resetToPosition(r *request, topic pulsar.Topic, subscription string) error {
	given, err := r.position()
	if err != nil {
		return err
	}
	to, err := given.at(given.Excluded)
	if err != nil {
		return err
	}
	return r.done(a.Owner.ResetToPosition(r.ctx, topic, subscription, to))
}

func (a *API) terminate(r *request, topic pulsar.Topic) error {
	last, err := a.Owner.Terminate(r.ctx, topic)
	return r.json(renderID(last), err)
}

func (a *API) terminatePartitions(r *request, topic pulsar.Topic) error {
	last, err := a.Owner.TerminatePartitions(r.ctx, topic)
	rendered := map[int]messageID{}
	for index, id := range last {
		rendered[index] = renderID(id)
	}
	return r.json(rendered, err)
}

func (a *API) truncate(r *request, topic pulsar.Topic) error {
	return r.done(a.Owner.Truncate(r.ctx, topic))
}

func (a *API) unload(r *request, topic pulsar.Topic) error {
	return r.done(a.Owner.Unload(r.ctx, topic))
}
