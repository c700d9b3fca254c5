package adapter

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
)

// The parts of -T [E|V] [+] [file] may be joined or spaced. A file can only be joined to a plus.
var (
	traceFlag   = regexp.MustCompile(`(?is)^-T([EV]?)(\+.*)?$`)
	traceLetter = regexp.MustCompile(`(?is)^([EV])(\+.*)?$`)
	traceLevels = map[string]string{"": "info", "E": "error", "V": "verbose"}
)

func readTrace(flag string, rest []word) ([]Setting, []word) {
	parts := traceFlag.FindStringSubmatch(flag)
	letter, tail := parts[1], parts[2]
	name := strings.TrimSuffix(flag, tail)
	nextIsBare := func() bool { return len(rest) > 0 && !rest[0].quoted }
	if letter == "" && tail == "" && nextIsBare() {
		if parts = traceLetter.FindStringSubmatch(rest[0].text); parts != nil {
			letter, tail, rest = parts[1], parts[2], rest[1:]
		}
	}
	if tail == "" && nextIsBare() && strings.HasPrefix(rest[0].text, "+") {
		tail, rest = rest[0].text, rest[1:]
	}
	file, appends := strings.CutPrefix(tail, "+")
	if file == "" && len(rest) > 0 && isValue(rest[0]) {
		file, rest = rest[0].text, rest[1:]
	}
	file = cmp.Or(file, DefaultLogFile)
	return []Setting{
		{name, LogLevel, traceLevels[strings.ToUpper(letter)]},
		{name, LogFile, file},
		{name, LogAppend, strconv.FormatBool(appends)},
	}, rest
}
