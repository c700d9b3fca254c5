package workers

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/store"
)

// etagOf follows the spec alone, so that a worker's traffic and its state refuse nobody's edit.
func etagOf(spec json.RawMessage) string {
	sum := sha256.Sum256(spec)
	return fmt.Sprintf(`"%x"`, sum[:12])
}

// Conditions are the entity tags of a command's If-Match and If-None-Match (RFC 9110, section 13). Nil is no such header.
type Conditions struct{ Match, NoneMatch []string }

const (
	anyTag     = "*"
	tagPattern = `(?:W/)?"[^\x00-\x20"\x7f]*"`
)

var (
	oneTag  = regexp.MustCompile(tagPattern)
	tagList = regexp.MustCompile(`^[ \t,]*` + tagPattern + `(?:[ \t]*,[ \t,]*` + tagPattern + `)*[ \t,]*$`)
)

// ParseTags reads the lines of one of those headers. To pass over a bad one would make the command unconditional.
func ParseTags(header string, lines []string) ([]string, error) {
	switch text := strings.Join(lines, ","); {
	case len(lines) == 0:
		return nil, nil
	case text == anyTag:
		return []string{anyTag}, nil
	case tagList.MatchString(text):
		return oneTag.FindAllString(text, -1), nil
	default:
		return nil, pulsar.Refuse(pulsar.Invalid, "%s must be * or the worker's ETag with its double quotes, not '%.100s'", header, text)
	}
}

// check refuses a command on a worker. If-Match compares strongly, and If-None-Match weakly.
func (c Conditions) check(row *store.Worker) error {
	tag := etagOf(row.Spec)
	switch {
	case c.Match != nil && !slices.Contains(c.Match, anyTag) && !slices.Contains(c.Match, tag):
		return pulsar.Refuse(pulsar.Precondition,
			"Someone has changed the worker %s since it was read, so nothing was done: read it again, and repeat the change on what it is now", row.WorkerName)
	case slices.Contains(c.NoneMatch, anyTag):
		return pulsar.Refuse(pulsar.Precondition, "There is a worker named %s already, so nothing was done: choose another name, or edit that one", row.WorkerName)
	case slices.Contains(c.NoneMatch, tag), slices.Contains(c.NoneMatch, "W/"+tag):
		return pulsar.Refuse(pulsar.Precondition, "The worker %s has an ETag that If-None-Match lists, so nothing was done", row.WorkerName)
	}
	return nil
}
