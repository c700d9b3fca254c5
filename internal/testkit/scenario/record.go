package scenario

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// recording is the lines that say what Pulsar answered. Where it gave no usable error, pulsub is asked for one.
func (p *player) recording(s step, got reply) string {
	word, status, text := "want", strconv.Itoa(got.status), got.body
	if s.has("pulsub") {
		word = "pulsar"
	}
	body := decode(got.body)
	fields, _ := body.(map[string]any)
	reason, _ := fields["reason"].(string)
	_, isString := body.(string)
	_, isBroken := body.(notJSON)
	switch failed := got.status >= http.StatusBadRequest; {
	case failed && reason != "" && got.status < http.StatusInternalServerError:
		text = reason
	case failed && s.has("pulsub"):
		text = ""
	case failed:
		return "  pulsar " + status + "\n  pulsub 4xx ..."
	case text == "" && got.status == http.StatusOK:
		status = "2xx"
	case text != "" && (!got.isJSON || isString || isBroken):
		text = "text " + text
	}
	if first, _, hasMore := strings.Cut(text, "\n"); hasMore {
		text = first + "..."
	}
	text = strings.NewReplacer(p.vars["tenant"], "{tenant}", p.vars["cluster"], "{cluster}").Replace(text)
	return "  " + strings.TrimSpace(word+" "+status+" "+text)
}

// insert puts texts into a file, each under the line with its number.
func insert(file string, texts map[int]string) error {
	content, err := os.ReadFile(filepath.Clean(file))
	if err != nil {
		return err
	}
	lines := strings.Split(string(content), "\n")
	for number, text := range texts {
		lines[number-1] += "\n" + text
	}
	return os.WriteFile(file, []byte(strings.Join(lines, "\n")), 0o600)
}
