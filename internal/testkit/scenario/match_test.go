package scenario

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func problems(want string, got reply, headers ...string) []string {
	status, body, _ := strings.Cut(want, " ")
	return expectation{status, body, headers}.check(got, variables{})
}

func TestBodyPatterns(t *testing.T) {
	for _, c := range []struct {
		want             string
		accepts, rejects []string
	}{
		{``, []string{``}, []string{`{}`, "\n"}},
		{`text ok`, []string{`ok`}, []string{`"ok"`, "ok\n", ``}},
		{`0`, []string{`0`}, []string{`0.0`, `"0"`, `false`, `null`, `0 0`, `[0]`, ``}},
		{`1.5`, []string{`1.5`, `1.50`, `15e-1`}, []string{`1.6`, `1`}},
		{`0.0`, []string{`0.0`}, []string{`0`}},
		{`9223372036854775807`, []string{`9223372036854775807`}, []string{`9223372036854775806`}},
		{`null`, []string{`null`}, []string{`{}`, `[]`, ``}},
		{`[]`, []string{`[]`}, []string{`null`, `{}`, `["a"]`, `[{}]`}},
		{`{"a":1}`, []string{`{"a":1}`}, []string{`{}`, `{"a":2}`, `{"a":1,"b":null}`, `{"a":1,"b":"<absent>"}`}},
		{`{"a":{...},...}`, []string{`{"a":{"b":1},"c":2}`}, []string{`{"a":null}`, `{"a":[]}`, `{"c":2}`}},
		{`{"a":"<absent>",...}`, []string{`{"b":1}`}, []string{`{"a":null}`, `{"a":{}}`}},
		{`{"a":"..."}`, []string{`{"a":""}`, `{"a":"x\ny"}`}, []string{`{}`, `{"a":1}`}},
		{`["a","b"]`, []string{`["b","a"]`}, []string{`["a"]`, `["a","b","b"]`, `["a","b","c"]`}},
		{`["a",...]`, []string{`["a"]`, `["b","a"]`}, []string{`["b"]`, `["a","a"]`}},
		{`[1,2]`, []string{`[1,2]`}, []string{`[2,1]`, `[1]`, `[1,2,3]`}},
		{`"<int>"`, []string{`-1`, `0`}, []string{`1.0`, `"1"`, `true`}},
		{`"<positive>"`, []string{`1`}, []string{`0`, `-1`, `1.5`}},
		{`"<float>"`, []string{`0.0`, `1e3`}, []string{`0`}},
		{`"<bool>"`, []string{`false`}, []string{`0`, `null`}},
		{`"<int>:0"`, []string{`"57:0"`}, []string{`":0"`, `"57:01"`, `"x57:0"`}},
		{`"<time>"`, []string{`"2026-01-02T03:04:05.6Z"`}, []string{`"2026-01-02 03:04:05"`}},
		{`"a.b...."`, []string{`"a.b. c"`}, []string{`"axb. c"`, `"a.b c"`}},
		{`"..."`, []string{`"x"`}, []string{`x`}},
		{`{broken`, nil, []string{`{broken`}},
	} {
		for _, body := range c.accepts {
			assert.Empty(t, problems("200 "+c.want, reply{status: 200, isJSON: true, body: body}), "%s should accept %s", c.want, body)
		}
		for _, body := range c.rejects {
			assert.NotEmpty(t, problems("200 "+c.want, reply{status: 200, isJSON: true, body: body}), "%s should reject %s", c.want, body)
		}
	}
}

func TestStatusesAndErrors(t *testing.T) {
	failure := func(body string) reply { return reply{status: 404, isJSON: true, body: body} }

	assert.Empty(t, problems("404", reply{status: 404, body: "<html>"}))
	assert.Empty(t, problems("4xx Topic ... not found", failure(`{"reason":"Topic t not found"}`)))
	for name, got := range map[string]reply{
		"another status":  {status: 500, isJSON: true, body: `{"reason":"x"}`},
		"not typed JSON":  {status: 404, body: `{"reason":"x"}`},
		"no reason":       failure(`{}`),
		"an empty reason": failure(`{"reason":""}`),
		"a code":          failure(`{"reason":"x","code":404}`),
		"plain text":      failure(`x`),
	} {
		assert.NotEmpty(t, problems("4xx ...", got), name)
	}
	assert.NotEmpty(t, problems("404 Topic not found", failure(`{"reason":"Topic not found."}`)))
}

func TestHeaders(t *testing.T) {
	got := reply{status: 204, headers: map[string]string{"X-ID": "5:0", "X-PROPERTY": `{"a":"b"}`}}

	assert.Empty(t, problems("204", got, "X-ID <int>:0", `X-PROPERTY {"a":"b"}`, "X-Other <absent>"))
	for _, header := range []string{"X-Id 5:0", "X-ID 5:1", "X-ID <absent>", "X-PROPERTY {}", "X-Other ...", "X-Other {}"} {
		assert.NotEmpty(t, problems("204", got, header), header)
	}
}
