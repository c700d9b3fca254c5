// Package adapter reads the command string of the Google Cloud Pub/Sub adapter, such as "-TP orders -CT -BC 10".
// It knows the syntax and the defaults. Package spec checks the values.
package adapter

import (
	"slices"
	"strings"

	"github.com/pulsub/pulsub/internal/pulsar"
)

// MaxCommandBytes bounds a command string.
const MaxCommandBytes = 16 << 10

// The keys of settings that are no part of a worker's spec, because they concern the machine that runs it.
const (
	CredentialsFile = "credentialsFile"
	User            = "user"
	// LogLevel is "error", "info" or "verbose".
	LogLevel  = "logLevel"
	LogFile   = "logFile"
	LogAppend = "logAppend"
)

// DefaultLogFile is where -T writes if it names no file.
const DefaultLogFile = "m4gcpubsub.mtr"

// Setting is one value that a user gave.
type Setting struct {
	// Name is the user's own word for it, for error messages.
	Name string
	// Key is its key in a worker's spec, or one of the keys above.
	Key   string
	Value string
}

// Flag is one of the adapter's commands.
type Flag struct {
	// Names are in upper case, the short one first.
	Names []string
	Key   string
	// Switch is true if the flag takes no value.
	Switch bool
	// Default is the adapter's default, where it has one.
	Default string
}

// Flags are all commands but -T, which has a grammar of its own.
var Flags = []Flag{
	{Names: []string{"-CF", "-CREDENTIALSFILE"}, Key: CredentialsFile},
	{Names: []string{"-USER"}, Key: User},
	{Names: []string{"-P", "-PROJECT"}, Key: "project"},
	{Names: []string{"-TP", "-TOPIC"}, Key: "topic"},
	{Names: []string{"-CT", "-CREATETOPIC"}, Key: "createTopic", Switch: true, Default: "false"},
	{Names: []string{"-S", "-SUBSCRIPTION"}, Key: "subscription"},
	{Names: []string{"-CS", "-CREATESUBSCRIPTION"}, Key: "createSubscription", Switch: true, Default: "false"},
	{Names: []string{"-BC", "-BATCHCOUNT"}, Key: "batchCount", Default: "1"},
	{Names: []string{"-BS", "-BATCHSIZE"}, Key: "batchBytes", Default: "1"},
	{Names: []string{"-BD", "-BATCHDELAY"}, Key: "batchDelayMs", Default: "1"},
	{Names: []string{"-SD", "-SUBSCRIPTIONDELAY", "-SUBSCRIPTIONDEADLINE"}, Key: "subscriptionDeadlineSeconds", Default: "10"},
	{Names: []string{"-ACK", "-ACKNOWLEDGMENTS"}, Key: "acknowledge", Default: "never"},
	{Names: []string{"-MD", "-MESSAGEDEADLINE"}, Key: "messageDeadlineSeconds", Default: "-1"},
	{Names: []string{"-PMC", "-POLLMESSAGECOUNT"}, Key: "pollCount", Default: "1"},
	{Names: []string{"-PT", "-PUBLISHTIME", "-PUBLISHTIMEOUT"}, Key: "publishTimeoutSeconds", Default: "-1"},
	{Names: []string{"-LMM", "-LOGICALMESSAGEMODE"}, Key: "logicalMessageMode", Switch: true, Default: "false"},
	{Names: []string{"-LMC", "-LOGICALMESSAGECOUNT"}, Key: "logicalMessageCount", Default: "1"},
	{Names: []string{"-LMS", "-LOGICALMESSAGESIZE"}, Key: "logicalMessageBytes", Default: "0"},
	{Names: []string{"-QTY"}, Key: "limit", Default: "1"},
	{Names: []string{"-LSN"}, Key: "timeoutSeconds", Default: "S"},
}

// Parse reads a command string.
func Parse(command string) ([]Setting, error) {
	if len(command) > MaxCommandBytes {
		return nil, pulsar.Refuse(pulsar.Invalid, "it is longer than the limit of %d bytes", MaxCommandBytes)
	}
	words, err := split(command)
	if err != nil {
		return nil, err
	}
	var settings []Setting
	for len(words) > 0 {
		if !isFlag(words[0]) {
			return nil, pulsar.Refuse(pulsar.Invalid, "%.60q is not one of the adapter's flags; quote a value that has spaces", words[0].text)
		}
		if settings, words, err = readFlag(settings, words); err != nil {
			return nil, err
		}
	}
	return settings, nil
}

// Extract takes the adapter's flags out of a program's arguments, and leaves the others in order.
// takesValue tells which of the others is followed by a value, which is then left alone too.
func Extract(args []string, takesValue func(arg string) bool) (settings []Setting, others []string, err error) {
	words := make([]word, len(args))
	for i, arg := range args {
		words[i] = word{text: arg}
	}
	for len(words) > 0 && err == nil {
		switch {
		case isFlag(words[0]):
			settings, words, err = readFlag(settings, words)
		case len(words) > 1 && takesValue(words[0].text):
			others, words = append(others, words[0].text, words[1].text), words[2:]
		default:
			others, words = append(others, words[0].text), words[1:]
		}
	}
	return settings, others, err
}

func lookup(name string) *Flag {
	name = strings.ToUpper(name)
	for i := range Flags {
		if slices.Contains(Flags[i].Names, name) {
			return &Flags[i]
		}
	}
	return nil
}

// IsFlag tells whether name is one of the adapter's flags.
func IsFlag(name string) bool { return lookup(name) != nil || traceFlag.MatchString(name) }

func isFlag(w word) bool { return !w.quoted && IsFlag(w.text) }

// isValue keeps "-TP -CT" from naming a topic -CT, and lets "-MD -1" through.
func isValue(w word) bool {
	return w.quoted || len(w.text) < 2 || w.text[0] != '-' || (w.text[1] >= '0' && w.text[1] <= '9')
}

// readFlag adds the flag that words begin with to settings.
func readFlag(settings []Setting, words []word) ([]Setting, []word, error) {
	name, rest := words[0].text, words[1:]
	var read []Setting
	switch flag := lookup(name); {
	case flag == nil:
		read, rest = readTrace(name, rest)
	case flag.Switch:
		read = []Setting{{name, flag.Key, "true"}}
	case len(rest) == 0 || !isValue(rest[0]):
		return nil, nil, pulsar.Refuse(pulsar.Invalid, "%s needs a value", name)
	default:
		read, rest = []Setting{{name, flag.Key, rest[0].text}}, rest[1:]
	}
	if at := slices.IndexFunc(settings, func(s Setting) bool { return s.Key == read[0].Key }); at >= 0 {
		return nil, nil, pulsar.Refuse(pulsar.Invalid, "%s repeats %s: give it once", read[0].Name, settings[at].Name)
	}
	return append(settings, read...), rest, nil
}
