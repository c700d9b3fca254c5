package sockets

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/pulsub/pulsub/internal/control/auth"
	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/session/client"
	"github.com/pulsub/pulsub/translate"
)

const (
	// maxDeliveryFrame holds the largest message, also if JSON takes six bytes for each of its properties' one.
	maxDeliveryFrame = 64 << 20
	// keepAliveEvery is well within the owner's idle timeout.
	keepAliveEvery = time.Minute
)

// remote is a source on a topic that another replica owns: a client, in pull mode, of that one's socket.
// It passes on no ack timeout and no nack delay.
type remote struct {
	topic  pulsar.Topic
	socket *websocket.Conn
	// alive ends with the owner's life, or with drop.
	alive context.Context
	drop  context.CancelFunc
	// arrived has room for all that is permitted, so that reading never waits.
	arrived  chan delivery
	answered chan bool
	// ended is closed once failure is set.
	ended   chan struct{}
	failure error
}

func (s *Service) openRemote(ctx context.Context, ownerURL string, topic pulsar.Topic, spec ConsumerSpec, header http.Header) (source, error) {
	alive, drop := s.Replica.WhileAlive(context.WithoutCancel(ctx), ownerURL)
	defer context.AfterFunc(ctx, drop)()
	//nolint:bodyclose // Dial closes it.
	socket, response, err := websocket.Dial(auth.Delegate(alive), ownerURL+consumerPath(topic, spec), &websocket.DialOptions{HTTPClient: s.Peers, HTTPHeader: header})
	if err != nil {
		drop()
		return nil, refusalIn(response)
	}
	socket.SetReadLimit(maxDeliveryFrame)
	r := &remote{
		topic: topic, socket: socket, alive: alive, drop: drop,
		arrived: make(chan delivery, readAhead), answered: make(chan bool, 1), ended: make(chan struct{}),
	}
	go func() {
		defer close(r.ended)
		r.failure = failureOf(r.read())
	}()
	return r, nil
}

// refusalIn reads the owner's answer to an upgrade. Its parameters have been checked here already.
func refusalIn(response *http.Response) error {
	var body struct{ Reason string }
	if response == nil || json.NewDecoder(response.Body).Decode(&body) != nil {
		return pulsar.Refuse(pulsar.Unavailable, "The replica that owns the topic cannot be reached: retry")
	}
	return &pulsar.Error{Kind: pulsar.KindOfStatus(response.StatusCode), Reason: body.Reason}
}

func consumerPath(topic pulsar.Topic, spec ConsumerSpec) string {
	query := url.Values{
		"pullMode": {"true"}, "negativeAckRedeliveryDelay": {"0"},
		"subscriptionType": {string(spec.Type)}, "consumerName": {spec.Client.Name}, "priorityLevel": {strconv.Itoa(spec.Priority)},
	}
	if spec.Earliest {
		query.Set("subscriptionInitialPosition", "Earliest")
	}
	if spec.NonDurable {
		query.Set("subscriptionMode", "NonDurable")
	}
	family, name, _ := strings.Cut(strings.TrimPrefix(client.TopicPath(topic), "/admin"), "/persistent/")
	return "/ws" + family + "/consumer/persistent/" + name + "/" + url.QueryEscape(spec.Subscription) + "?" + query.Encode()
}

func (r *remote) read() error {
	for {
		var frame struct {
			deliveryFrame
			endFrame
		}
		if err := wsjson.Read(r.alive, r.socket, &frame); err != nil {
			return err
		}
		if frame.MessageID == "" {
			if err := put(r.alive, r.answered, frame.EndOfTopic); err != nil {
				return err
			}
			continue
		}
		d, err := frame.delivery()
		if err == nil {
			err = put(r.alive, r.arrived, delivery{Delivery: d, topic: r.topic})
		}
		if err != nil {
			return err
		}
	}
}

// failureOf undoes closeFrame, as far as it concerns this replica's own client.
func failureOf(err error) error {
	closed, _ := errors.AsType[websocket.CloseError](err)
	if kind, failed := pulsar.KindOfCloseCode(int(closed.Code)); failed {
		return &pulsar.Error{Kind: kind, Reason: closed.Reason}
	}
	return ErrMoved
}

func (r *remote) next(ctx context.Context) ([]delivery, error) {
	for {
		select {
		case d := <-r.arrived:
			return []delivery{d}, nil
		case <-r.ended:
			return nil, r.failure
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(keepAliveEvery):
			r.tell(command{Type: typePermit, PermitMessages: "0"})
		}
	}
}

// tell drops the connection if the write fails, which next then reports.
func (r *remote) tell(c command) {
	ctx, cancel := context.WithTimeout(r.alive, DefaultTimeouts.Write)
	defer cancel()
	if wsjson.Write(ctx, r.socket, c) != nil {
		r.drop()
	}
}

func (r *remote) Permit(messages int) {
	r.tell(command{Type: typePermit, PermitMessages: json.Number(strconv.Itoa(messages))})
}

func (r *remote) Ack(id pulsar.MessageID) { r.tell(command{MessageID: translate.EncodeID(id)}) }

func (r *remote) Nack(id pulsar.MessageID) {
	r.tell(command{Type: typeNack, MessageID: translate.EncodeID(id)})
}

func (r *remote) AtEnd() bool {
	r.tell(command{Type: typeIsEnd})
	select {
	case atEnd := <-r.answered:
		return atEnd && len(r.arrived) == 0
	case <-r.ended:
		return false
	}
}

// unsubscribe has no reply of its own. But commands are handled in order, and a failed one ends the socket.
func (r *remote) unsubscribe(ctx context.Context) error {
	r.tell(command{Type: typeUnsubscribe})
	r.tell(command{Type: typeIsEnd})
	select {
	case <-r.answered:
		return nil
	case <-r.ended:
		return r.failure
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close shakes hands, so that the owner reads the last acknowledgements.
func (r *remote) Close() {
	defer time.AfterFunc(CloseGrace, r.drop).Stop()
	_ = r.socket.Close(websocket.StatusNormalClosure, "") // It fails if the owner has left first.
	r.drop()
	<-r.ended
}

// signal wakes whoever waits on a channel with room for one.
func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
