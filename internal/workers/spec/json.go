package spec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pulsub/pulsub/internal/workers/adapter"
)

// MaxBytes bounds a spec's JSON.
const MaxBytes = 128 << 10

// Parse reads a hosted worker's spec. Its errors are refusals of kind pulsar.Invalid that name the key.
// Whether a connection, a project or a webhook exists is for the caller to check.
func Parse(document []byte) (*Spec, error) {
	members, err := readObject(document)
	if err != nil {
		return nil, err
	}
	var (
		kind     Kind
		settings []adapter.Setting
		defaults Defaults
	)
	for _, member := range members {
		value, err := member.text()
		switch {
		case err != nil:
			return nil, err
		case member.value == nil:
		case member.key == "kind":
			kind = Kind(strings.ToLower(value))
		case member.key == "command":
			flags, err := hostedCommand(value)
			if err != nil {
				return nil, refuse("command: %v", err)
			}
			settings, defaults = append(settings, flags...), AdapterDefaults()
		default:
			settings = append(settings, adapter.Setting{Name: member.key, Key: member.key, Value: value})
		}
	}
	if kind == "" {
		return nil, refuse("kind is missing: it is publish or consume")
	}
	return Build(kind, settings, defaults)
}

// ParseWorker is Parse that also takes a worker as the API shows it, {"spec":…,"status":…}, and drops the status.
func ParseWorker(document []byte) (*Spec, error) {
	var shown map[string]json.RawMessage
	if json.Unmarshal(bytes.TrimPrefix(document, []byte("\ufeff")), &shown) != nil || shown["spec"] == nil {
		return Parse(document)
	}
	for key := range shown {
		if key != "spec" && key != "status" {
			return nil, refuse("%.60q stands beside spec, where only status may", key)
		}
	}
	return Parse(shown["spec"])
}

// hostedCommand refuses the flags by which a caller could choose the server's files or its identity.
func hostedCommand(command string) ([]adapter.Setting, error) {
	settings, err := adapter.Parse(command)
	for _, setting := range settings {
		switch setting.Key {
		case adapter.CredentialsFile, adapter.User:
			return nil, refuse(`%s is only for the command line. A hosted worker names a "connection" from the server's configuration`, setting.Name)
		case adapter.LogLevel:
			return nil, refuse("%s is only for the command line. A hosted worker writes to the server's log, and its status has the last error", setting.Name)
		}
	}
	return settings, err
}

type member struct {
	key   string
	value any
}

// readObject keeps the keys' order and refuses a repeated one, neither of which a map would.
func readObject(document []byte) ([]member, error) {
	document = bytes.TrimPrefix(document, []byte("\ufeff"))
	if len(document) > MaxBytes {
		return nil, refuse("the spec is larger than the limit of %d bytes", MaxBytes)
	}
	if err := json.Unmarshal(document, new(json.RawMessage)); err != nil {
		return nil, refuse("the spec is not JSON: %v", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	if opening, err := decoder.Token(); err != nil || opening != json.Delim('{') {
		return nil, refuse(`the spec must be a JSON object, such as {"kind":"publish","topic":"orders"}`)
	}
	var members []member
	for decoder.More() {
		key, err := decoder.Token()
		next := member{key: fmt.Sprint(key)}
		if err != nil || decoder.Decode(&next.value) != nil {
			return nil, refuse("the value of %.60q cannot be read", next.key)
		}
		if _, known := new(Spec).field(next.key); !known && next.key != "kind" && next.key != "command" {
			return nil, unknownKey(next.key)
		}
		if slices.ContainsFunc(members, func(m member) bool { return m.key == next.key }) {
			return nil, refuse("%s is set twice", next.key)
		}
		members = append(members, next)
	}
	return members, nil
}

// text checks the value's JSON type. A number may be a string only where S or -1 is allowed too.
func (m member) text() (string, error) {
	_, isString := m.value.(string)
	fits, expected := isString, "a string"
	field, _ := new(Spec).field(m.key)
	switch value := field.value.(type) {
	case truth:
		_, fits = m.value.(bool)
		expected = "true or false, without quotes"
	case number:
		_, fits = m.value.(json.Number)
		fits, expected = fits || (isString && value.special != nil), "a whole number, without quotes"
	}
	if !fits && m.value != nil {
		return "", refuse("%s must be %s", m.key, expected)
	}
	return fmt.Sprint(m.value), nil
}

// MarshalJSON shows every setting of the spec's kind but the empty names. Parse gives the same spec back.
// A command string is shown as the settings that it stands for.
func (s Spec) MarshalJSON() ([]byte, error) {
	document := fmt.Appendf(nil, `{"kind":%q`, s.Kind)
	for _, field := range s.fields() {
		if value := field.value.get(); value != nil && field.belongsTo(s.Kind) {
			encoded, err := json.Marshal(value)
			if err != nil {
				return nil, err
			}
			document = fmt.Appendf(document, ",%q:%s", field.key, encoded)
		}
	}
	return append(document, '}'), nil
}

// UnmarshalJSON is Parse.
func (s *Spec) UnmarshalJSON(document []byte) error {
	parsed, err := Parse(document)
	if err == nil {
		*s = *parsed
	}
	return err
}
