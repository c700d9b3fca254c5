package scenario

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"
)

const (
	jsonType       = "application/json"
	requestTimeout = 30 * time.Second
	replyBytesMax  = 64 << 20

	// Pulsar's v1 lists show this topic once the broker has created it.
	systemTopic = `"persistent://[^"]*/__change_events"`
)

var systemTopicInList = regexp.MustCompile(systemTopic + ",|,?" + systemTopic)

type reply struct {
	status  int
	headers map[string]string // by name exactly as it was sent
	isJSON  bool
	body    string
}

// send makes one request on a connection of its own. An http.Client would
// re-encode the path and change the case of the reply's header names, and
// scenarios test both.
func send(ctx context.Context, baseURL, method, pathAndBody, contentType string) (reply, error) {
	server, err := url.Parse(baseURL)
	if err != nil || server.Scheme != "http" || server.Port() == "" {
		return reply{}, fmt.Errorf("%q is not of the form http://HOST:PORT", baseURL)
	}
	dialer := net.Dialer{Timeout: requestTimeout}
	conn, err := dialer.DialContext(ctx, "tcp", server.Host)
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = conn.Close() }()
	if err := conn.SetDeadline(time.Now().Add(requestTimeout)); err != nil {
		return reply{}, err
	}

	path, body, _ := strings.Cut(pathAndBody, " ")
	head := fmt.Sprintf("%s %s HTTP/1.1\r\nHost: %s\r\nAccept: %s\r\nContent-Length: %d\r\n",
		method, path, server.Host, jsonType, len(body))
	if contentType != "" {
		head += "Content-Type: " + contentType + "\r\n"
	}
	if _, err := io.WriteString(conn, head+"\r\n"+body); err != nil {
		return reply{}, err
	}
	return readReply(io.LimitReader(conn, replyBytesMax))
}

func readReply(from io.Reader) (reply, error) {
	var raw bytes.Buffer
	response, err := http.ReadResponse(bufio.NewReader(io.TeeReader(from, &raw)), nil)
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = response.Body.Close() }()
	head, _, _ := strings.Cut(raw.String(), "\r\n\r\n")
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{}, err
	}

	headers := map[string]string{}
	for _, line := range strings.Split(head, "\r\n")[1:] {
		name, value, _ := strings.Cut(line, ":")
		headers[name] = fromLatin1(strings.Trim(value, " \t"))
	}
	return reply{
		status:  response.StatusCode,
		headers: headers,
		isJSON:  strings.HasPrefix(response.Header.Get("Content-Type"), jsonType),
		body:    systemTopicInList.ReplaceAllString(string(body), ""),
	}, nil
}

// fromLatin1 reads a header value as Pulsar's Java client does.
func fromLatin1(value string) string {
	runes := make([]rune, len(value))
	for i := range len(value) {
		runes[i] = rune(value[i])
	}
	return string(runes)
}
