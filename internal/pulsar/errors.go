package pulsar

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
)

// Kind is the class of a refusal. Pulsar's clients choose their exception by it.
type Kind int

// The kinds. The catalogue says how each protocol tells them.
const (
	// Internal is the kind of an error that is neither a refusal nor an outage.
	Internal Kind = iota
	Invalid
	Unauthorized
	Forbidden
	NotFound
	NotAllowed
	NotAcceptable
	Conflict
	Precondition
	TooLarge
	Unprocessable
	Unsupported
	Unavailable
)

// The codes with which a WebSocket is closed: those of RFC 6455, and one of pulsub's own.
const (
	closeInvalid  = 1007
	closeRefused  = 1008
	closeInternal = 1011
	closeTryLater = 1013
	closeDeleted  = 4404
)

// catalogue is the only table of errors. Where kinds share a close code, a client reads it as the first of them.
var catalogue = []struct {
	kind              Kind
	status, closeCode int
	retryable         bool
}{
	{Unavailable, http.StatusServiceUnavailable, closeTryLater, true},
	{Internal, http.StatusInternalServerError, closeInternal, false},
	{Invalid, http.StatusBadRequest, closeInvalid, false},
	{NotFound, http.StatusNotFound, closeDeleted, false},
	{Precondition, http.StatusPreconditionFailed, closeRefused, false},
	{Unauthorized, http.StatusUnauthorized, closeRefused, false},
	{Forbidden, http.StatusForbidden, closeRefused, false},
	{NotAllowed, http.StatusMethodNotAllowed, closeRefused, false},
	{NotAcceptable, http.StatusNotAcceptable, closeRefused, false},
	{Conflict, http.StatusConflict, closeRefused, false},
	{TooLarge, http.StatusRequestEntityTooLarge, closeRefused, false},
	{Unprocessable, http.StatusUnprocessableEntity, closeRefused, false},
	{Unsupported, http.StatusNotImplemented, closeRefused, false},
}

func rowOf(err error) (row int) {
	for kind := KindOf(err); catalogue[row].kind != kind; {
		row++
	}
	return row
}

// StatusOf is the HTTP status of an error.
func StatusOf(err error) int { return catalogue[rowOf(err)].status }

// CloseCodeOf is the code that closes a WebSocket for an error.
func CloseCodeOf(err error) int { return catalogue[rowOf(err)].closeCode }

// Retryable tells whether the same call may work later.
func Retryable(err error) bool { return catalogue[rowOf(err)].retryable }

// KindOfStatus undoes StatusOf. A failure at a proxy before the server may pass.
func KindOfStatus(status int) Kind {
	for _, row := range catalogue {
		if row.status == status {
			return row.kind
		}
	}
	if status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
		return Unavailable
	}
	return Invalid
}

// KindOfCloseCode undoes CloseCodeOf. It is false for a code that stands for no error.
func KindOfCloseCode(code int) (Kind, bool) {
	for _, row := range catalogue {
		if row.closeCode == code {
			return row.kind, true
		}
	}
	return Internal, false
}

// KindOf classes any error. That of nil is Internal, so compare it only with other kinds.
func KindOf(err error) Kind {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal.Kind
	}
	if _, ok := errors.AsType[*outageError](err); ok || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return Unavailable
	}
	return Internal
}

// Outage makes the error for a failure of something that pulsub depends on. It is Unavailable, but no refusal: nobody asked amiss.
func Outage(text string) error { return &outageError{text} }

type outageError struct{ text string }

func (e *outageError) Error() string { return e.text }

// Error is a refusal whose reason is meant for the caller.
type Error struct {
	Kind   Kind
	Reason string
}

func (e *Error) Error() string { return e.Reason }

// Refuse makes an Error in pulsub's own words. Pulsar's words are in reasons.go.
func Refuse(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Reason: fmt.Sprintf(format, args...)}
}

// Is goes by kind and reason, so that a refusal is recognised after it has crossed the network.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && *e == *other
}

// ErrNoReplication refuses a message or a subscription that asks for it.
var ErrNoReplication = Refuse(Unsupported, "pulsub does not replicate between clusters")

// Unless drops err if it is the expected one.
func Unless(expected, err error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// IsRefusal tells whether err is an Error of one of some kinds. Unlike KindOf, it classes no other error.
func IsRefusal(err error, kinds ...Kind) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && slices.Contains(kinds, refusal.Kind)
}
