// Package sockettest is a client of Pulsar's WebSocket API for tests. It works with pulsub and with Pulsar.
package sockettest

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"
)

const (
	// patience is for what should happen at once, on a busy machine.
	patience = 30 * time.Second
	// lull is how long nothing must arrive for a socket to count as quiet.
	lull = 250 * time.Millisecond
)

// Frame has the fields of every frame that a server sends.
type Frame struct {
	EndOfTopic                bool
	Result, ErrorMsg, Context string
	MessageID, Key            string
	Payload                   []byte
	Properties                map[string]string
	RedeliveryCount           int
	// Raw is the frame as it came.
	Raw []byte `json:"-"`
}

// Handshake is the reply to a request for a socket.
type Handshake struct {
	Status int
	Header http.Header
	Body   string
}

// Socket is an open connection. It is closed when the test ends.
type Socket struct {
	Conn *websocket.Conn
	// Frames is closed when the connection has ended.
	Frames <-chan Frame

	t     testing.TB
	ended error
}

// Try asks for a socket, which is nil if the server refuses.
func Try(t testing.TB, url string, header http.Header) (*Socket, Handshake) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	conn, response, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPHeader: header}) //nolint:bodyclose // Dial closes it.
	require.NotNil(t, response, "%s: %v", url, err)
	handshake := Handshake{Status: response.StatusCode, Header: response.Header}
	if err != nil {
		body, _ := io.ReadAll(response.Body) // It is in memory.
		handshake.Body = string(body)
		return nil, handshake
	}
	conn.SetReadLimit(-1)
	frames := make(chan Frame, 10_000)
	s := &Socket{Conn: conn, Frames: frames, t: t}
	go s.read(frames)
	t.Cleanup(func() {
		_ = conn.CloseNow()
		for open := true; open; {
			_, open = <-frames
		}
	})
	return s, handshake
}

// Dial opens a socket.
func Dial(t testing.TB, url string) *Socket {
	t.Helper()
	s, handshake := Try(t, url, nil)
	require.NotNil(t, s, "%s: %d %s", url, handshake.Status, handshake.Body)
	return s
}

func (s *Socket) read(frames chan<- Frame) {
	defer close(frames)
	for s.ended == nil {
		var frame Frame
		if _, frame.Raw, s.ended = s.Conn.Read(context.Background()); s.ended == nil {
			s.ended = json.Unmarshal(frame.Raw, &frame)
			frames <- frame
		}
	}
}

// Send writes a frame. One that is not a string is sent as JSON.
func (s *Socket) Send(frame any) {
	s.t.Helper()
	text, isText := frame.(string)
	if !isText {
		encoded, err := json.Marshal(frame)
		require.NoError(s.t, err)
		text = string(encoded)
	}
	require.NoError(s.t, s.Conn.Write(s.t.Context(), websocket.MessageText, []byte(text)))
}

// Next waits for a frame.
func (s *Socket) Next() Frame {
	s.t.Helper()
	select {
	case frame, open := <-s.Frames:
		if !open {
			require.FailNow(s.t, "the socket has ended", "%v", s.ended)
		}
		return frame
	case <-time.After(patience):
		require.FailNow(s.t, "no frame came")
		return Frame{}
	}
}

// Quiet checks that the socket stays open and that no frame comes for a moment.
func (s *Socket) Quiet() {
	s.t.Helper()
	select {
	case frame, open := <-s.Frames:
		require.FailNow(s.t, "the socket is not quiet", "open: %v, frame: %s", open, frame.Raw)
	case <-time.After(lull):
	}
}

// Publish sends a message, with a key unless that is empty, and waits until it is stored.
func (s *Socket) Publish(payload, key string) Frame {
	s.t.Helper()
	frame := map[string]any{"payload": []byte(payload)}
	if key != "" {
		frame["key"] = key
	}
	s.Send(frame)
	result := s.Next()
	require.Equal(s.t, "ok", result.Result, result.ErrorMsg)
	return result
}

// Ack acknowledges a delivery.
func (s *Socket) Ack(delivery Frame) {
	s.t.Helper()
	s.Send(map[string]string{"messageId": delivery.MessageID})
}

// Nack asks for a delivery again.
func (s *Socket) Nack(delivery Frame) {
	s.t.Helper()
	s.Send(map[string]string{"type": "negativeAcknowledge", "messageId": delivery.MessageID})
}

// Take receives and acknowledges count deliveries, and returns their payloads.
func (s *Socket) Take(count int) (payloads []string) {
	s.t.Helper()
	for range count {
		delivery := s.Next()
		s.Ack(delivery)
		payloads = append(payloads, string(delivery.Payload))
	}
	return payloads
}

// Close ends the socket with a handshake, so the server has read all that was sent.
func (s *Socket) Close() {
	s.t.Helper()
	require.NoError(s.t, s.Conn.Close(websocket.StatusNormalClosure, ""))
}

// Ended waits until the server ends the socket, and returns why. Frames that come first are dropped.
func (s *Socket) Ended() error {
	s.t.Helper()
	for timeout := time.After(patience); ; {
		select {
		case _, open := <-s.Frames:
			if !open {
				return s.ended
			}
		case <-timeout:
			require.FailNow(s.t, "the socket is still open")
		}
	}
}

// Closed is Ended for a socket that must get a close frame with that code. It returns the reason.
func (s *Socket) Closed(code websocket.StatusCode) string {
	s.t.Helper()
	var closed websocket.CloseError
	require.ErrorAs(s.t, s.Ended(), &closed)
	require.Equal(s.t, code, closed.Code, closed.Reason)
	return closed.Reason
}
