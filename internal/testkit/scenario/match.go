package scenario

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	more       = "<more>" // what a closing ... in an object or an array is parsed into
	absentWord = "<absent>"
)

// absent stands for a key or a header that is missing.
type absent struct{}

func (absent) MarshalText() ([]byte, error) { return []byte("(absent)"), nil }

var (
	ellipsisToJSON = strings.NewReplacer("...}", `"`+more+`":0}`, "...]", `"`+more+`"]`)
	valueHole      = regexp.MustCompile(`^<(int|positive|float|bool)(?::(\w+))?>$`)
	textHole       = regexp.MustCompile(`(\.{3,})|<(int|time)(?::(\w+))?>`)
	textHoleSyntax = map[string]string{
		"int":  `-?\d+`,
		"time": `\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)`,
	}
)

// An expectation is what a step says of its reply, with variables expanded.
type expectation struct {
	status, body string
	headers      []string
}

// check lists how got differs, and keeps in vars what named holes matched.
func (e expectation) check(got reply, vars variables) []string {
	if !statusMatches(e.status, got.status) {
		return []string{fmt.Sprintf("status: expected %s, got %d", e.status, got.status)}
	}
	m := matcher{vars: vars}
	m.body(e.body, got)
	for _, header := range e.headers {
		m.header(header, got)
	}
	return m.problems
}

func statusMatches(pattern string, status int) bool {
	digits := strings.ReplaceAll(regexp.QuoteMeta(pattern), "x", `\d`)
	return regexp.MustCompile("^" + digits + "$").MatchString(strconv.Itoa(status))
}

type matcher struct {
	vars     variables
	problems []string
}

func (m *matcher) differ(at string, want, got any) {
	m.problems = append(m.problems, fmt.Sprintf("%s: expected %.300s, got %.300s", at, show(want), show(got)))
}

func (m *matcher) body(want string, got reply) {
	text, isText := strings.CutPrefix(want, "text ")
	failed := got.status >= http.StatusBadRequest
	switch {
	case isText || want == "" && !failed:
		if !m.text(text, got.body) {
			m.differ("body", text, got.body)
		}
	case want == "": // only the status counts
	case !got.isJSON:
		m.problems = append(m.problems, "Content-Type: expected "+jsonType)
	case failed:
		body := decode(got.body)
		m.compare("body", map[string]any{"reason": want, "code": absentWord, more: nil}, body)
		if fields, ok := body.(map[string]any); ok && fields["reason"] == "" {
			m.problems = append(m.problems, "body.reason: is empty")
		}
	default:
		m.document("body", want, got.body)
	}
}

func (m *matcher) header(line string, got reply) {
	name, want, _ := strings.Cut(line, " ")
	value, present := got.headers[name]
	switch {
	case !present:
		if want != absentWord {
			m.differ(name, want, absent{})
		}
	case strings.HasPrefix(want, "{"):
		m.document(name, want, value)
	case want == absentWord || !m.text(want, value):
		m.differ(name, want, value)
	}
}

func (m *matcher) document(at, pattern, got string) {
	want := decode(ellipsisToJSON.Replace(pattern))
	if _, bad := want.(notJSON); bad {
		m.problems = append(m.problems, at+": the scenario's pattern is not JSON")
		return
	}
	m.compare(at, want, decode(got))
}

func (m *matcher) compare(at string, want, got any) {
	wantObject, wantsObject := want.(map[string]any)
	gotObject, isObject := got.(map[string]any)
	wantArray, wantsArray := want.([]any)
	gotArray, isArray := got.([]any)
	switch {
	case wantsObject && isObject:
		m.objects(at, wantObject, gotObject)
	case wantsArray && isArray:
		m.arrays(at, wantArray, gotArray)
	case wantsObject || wantsArray || !m.scalar(want, got):
		m.differ(at, want, got)
	}
}

func (m *matcher) objects(at string, want, got map[string]any) {
	keys := maps.Clone(want)
	if _, open := want[more]; open {
		delete(keys, more)
	} else {
		maps.Copy(keys, got)
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		m.compare(at+"."+key, field(want, key, absentWord), field(got, key, absent{}))
	}
}

func field(object map[string]any, key string, otherwise any) any {
	if value, ok := object[key]; ok {
		return value
	}
	return otherwise
}

func (m *matcher) arrays(at string, want, got []any) {
	onlyStrings := !slices.ContainsFunc(want, func(item any) bool {
		_, ok := item.(string)
		return !ok
	})
	switch {
	case onlyStrings:
		if !sameNames(want, got) {
			m.differ(at+" (in any order)", want, got)
		}
	case len(want) != len(got):
		m.differ(at, want, got)
	default:
		for i := range want {
			m.compare(fmt.Sprintf("%s[%d]", at, i), want[i], got[i])
		}
	}
}

// sameNames compares as multisets. An open list allows other names, but not a
// second copy of one that it gives.
func sameNames(want, got []any) bool {
	open := slices.Contains(want, any(more))
	missing := map[string]int{}
	for _, name := range want {
		if name != more {
			missing[show(name)]++
		}
	}
	for _, item := range got {
		if _, wanted := missing[show(item)]; wanted || !open {
			missing[show(item)]--
		}
	}
	return !slices.ContainsFunc(slices.Collect(maps.Values(missing)), func(n int) bool { return n != 0 })
}

func (m *matcher) scalar(want, got any) bool {
	if want == absentWord {
		return got == absent{}
	}
	pattern, isPattern := want.(string)
	if !isPattern {
		return sameLiteral(want, got)
	}
	if hole := valueHole.FindStringSubmatch(pattern); hole != nil {
		if hole[2] != "" {
			m.vars[hole[2]] = show(got)
		}
		return hasType(got, hole[1])
	}
	text, isText := got.(string)
	return isText && m.text(pattern, text)
}

// sameLiteral tells 0 from 0.0, as Pulsar's clients do, but not 1.5 from 1.50.
func sameLiteral(want, got any) bool {
	if hasType(want, "float") && hasType(got, "float") {
		a, errA := strconv.ParseFloat(show(want), 64)
		b, errB := strconv.ParseFloat(show(got), 64)
		return errA == nil && errB == nil && a == b
	}
	return want == got
}

func hasType(value any, name string) bool {
	switch v := value.(type) {
	case bool:
		return name == "bool"
	case json.Number:
		if strings.ContainsAny(string(v), ".eE") {
			return name == "float"
		}
		return name == "int" || name == "positive" && v != "0" && v[0] != '-'
	}
	return false
}

func (m *matcher) text(pattern, text string) bool {
	expression, names := compileText(pattern)
	found := expression.FindStringSubmatch(text)
	if found == nil {
		return false
	}
	for i, name := range names {
		if name != "" {
			m.vars[name] = found[i+1]
		}
	}
	return true
}

// compileText also returns the variable, or "", for each of the groups.
func compileText(pattern string) (*regexp.Regexp, []string) {
	var names []string
	holes := textHole.FindAllStringSubmatch(pattern, -1)
	literals := textHole.Split(pattern, -1)
	expression := regexp.QuoteMeta(literals[0])
	for i, hole := range holes {
		if dots := hole[1]; dots != "" {
			// Of a longer run of dots, the last three are the wildcard.
			expression += regexp.QuoteMeta(dots[3:]) + ".*"
		} else {
			expression += "(" + textHoleSyntax[hole[2]] + ")"
			names = append(names, hole[3])
		}
		expression += regexp.QuoteMeta(literals[i+1])
	}
	return regexp.MustCompile(`(?s)^` + expression + `$`), names
}

// notJSON is text that failed to decode. It matches no pattern.
type notJSON string

func decode(text string) any {
	var value any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if !json.Valid([]byte(text)) || decoder.Decode(&value) != nil {
		return notJSON("not JSON: " + text)
	}
	return value
}

func show(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return fmt.Sprint(value)
	}
	return strings.TrimSuffix(text.String(), "\n")
}
