package scenario

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	methods     = []string{"GET", "PUT", "POST", "DELETE", "PATCH"}
	directives  = []string{"set", "now", "sleep"}
	clauseWords = []string{"type", "poll", "want", "pulsar", "pulsub"}
	variableUse = regexp.MustCompile(`\{[A-Za-z]\w*\}`)
)

// A step is a request with the lines under it, or a directive.
type step struct {
	line int
	// lastLine is where a recorded reply goes: under the request and how it is sent, above what is expected.
	lastLine   int
	word, rest string
	clauses    map[string]string
	headers    []string
}

func (s step) isRequest() bool { return slices.Contains(methods, s.word) }

func (s step) has(clause string) bool {
	_, ok := s.clauses[clause]
	return ok
}

// contentType is empty for a request that has none.
func (s step) contentType() string {
	switch given := s.clauses["type"]; {
	case given == "none":
		return ""
	case given == "" && (s.word == "PUT" || s.word == "POST"):
		return jsonType
	default:
		return given
	}
}

func load(file string) ([]step, error) {
	text, err := os.ReadFile(filepath.Clean(file))
	if err != nil {
		return nil, err
	}
	var steps []step
	for i, line := range strings.Split(string(text), "\n") {
		word, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		last := len(steps) - 1
		underRequest := last >= 0 && steps[last].isRequest()
		switch {
		case word == "" || word[0] == '#':
		case slices.Contains(methods, word) || slices.Contains(directives, word):
			steps = append(steps, step{line: i + 1, lastLine: i + 1, word: word, rest: rest, clauses: map[string]string{}})
		case underRequest && word == "header":
			steps[last].headers = append(steps[last].headers, rest)
		case underRequest && slices.Contains(clauseWords, word) && !steps[last].has(word):
			if steps[last].clauses[word] = rest; word == "type" || word == "poll" {
				steps[last].lastLine = i + 1
			}
		default:
			return nil, fmt.Errorf("%s:%d: unexpected %q", file, i+1, word)
		}
	}
	if !slices.ContainsFunc(steps, step.isRequest) {
		return nil, fmt.Errorf("%s has no requests", file)
	}
	return steps, nil
}

// variables maps a name to the text that replaces {name}.
type variables map[string]string

func (v variables) expand(text string) (string, error) {
	var err error
	expanded := variableUse.ReplaceAllStringFunc(text, func(use string) string {
		value, ok := v[strings.Trim(use, "{}")]
		if !ok {
			err = fmt.Errorf("the variable %s was never set", use)
		}
		return value
	})
	return expanded, err
}
