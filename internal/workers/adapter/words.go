package adapter

import (
	"strings"
	"unicode"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// word is one argument. A quoted one is always a value, whatever it looks like.
type word struct {
	text   string
	quoted bool
}

// split cuts at white space outside of single or double quotes. A backslash is an ordinary character,
// but for \" and \\ within double quotes.
func split(command string) ([]word, error) {
	var (
		words   []word
		text    strings.Builder
		quote   rune
		quoted  bool
		escaped bool
	)
	for at, char := range command + " " {
		switch {
		case escaped:
			escaped = false
			text.WriteRune(char)
		case quote == '"' && (strings.HasPrefix(command[at:], `\"`) || strings.HasPrefix(command[at:], `\\`)):
			escaped = true
		case quote != 0 && char == quote:
			quote = 0
		case quote == 0 && (char == '"' || char == '\''):
			quote, quoted = char, true
		case quote != 0 || !unicode.IsSpace(char):
			text.WriteRune(char)
		case text.Len() > 0 || quoted:
			words = append(words, word{text.String(), quoted})
			text.Reset()
			quoted = false
		}
	}
	if quote != 0 {
		return nil, pulsar.Refuse(pulsar.Invalid, "a %c quote is not closed", quote)
	}
	return words, nil
}
