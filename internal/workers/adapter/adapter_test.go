package adapter_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsub/pulsub/internal/pulsar"
	"github.com/pulsub/pulsub/internal/workers/adapter"
)

type values = map[string]string

func parse(t require.TestingT, command string) values {
	settings, err := adapter.Parse(command)
	require.NoError(t, err, command)
	byKey := values{}
	for _, setting := range settings {
		byKey[setting.Key] = setting.Value
	}
	return byKey
}

func TestEveryFlagOfTheAdapterIsKnownInAnyCase(t *testing.T) {
	for key, names := range (values{
		"credentialsFile": "-CF -CREDENTIALSFILE", "user": "-USER", "project": "-P -PROJECT", "topic": "-TP -TOPIC",
		"subscription": "-S", "batchCount": "-BC -BATCHCOUNT", "batchBytes": "-BS -BATCHSIZE", "batchDelayMs": "-BD -BATCHDELAY",
		"subscriptionDeadlineSeconds": "-SD -SUBSCRIPTIONDELAY", "acknowledge": "-ACK -ACKNOWLEDGMENTS",
		"messageDeadlineSeconds": "-MD -MESSAGEDEADLINE", "pollCount": "-PMC -POLLMESSAGECOUNT",
		"publishTimeoutSeconds": "-PT -PUBLISHTIME", "logicalMessageCount": "-LMC -LOGICALMESSAGECOUNT",
		"logicalMessageBytes": "-LMS -LOGICALMESSAGESIZE", "limit": "-QTY", "timeoutSeconds": "-LSN",
	}) {
		for name := range strings.FieldsSeq(names + " " + strings.ToLower(names)) {
			require.Equal(t, values{key: "Value"}, parse(t, name+" Value"))
		}
	}
	for key, names := range (values{
		"createTopic": "-CT -CREATETOPIC -CreateTopic", "createSubscription": "-CS -CREATESUBSCRIPTION -cs", "logicalMessageMode": "-LMM -LOGICALMESSAGEMODE -Lmm",
	}) {
		for name := range strings.FieldsSeq(names) {
			require.Equal(t, values{key: "true"}, parse(t, name))
		}
	}
}

func TestValuesMayBeQuotedOrNegative(t *testing.T) {
	for command, value := range (values{
		`-S "two words"`: "two words", `-S 'it"s'`: `it"s`, `-S "a\"b\\"`: `a"b\`, `-S C:\keys\a.json`: `C:\keys\a.json`,
		`-S "-CT"`: "-CT", `-S ""`: "", `-S a" b"`: "a b", "\t-S\r\n -1 \r\n": "-1",
	}) {
		require.Equal(t, values{"subscription": value}, parse(t, command))
	}
}

func TestAnyTextSurvivesQuoting(t *testing.T) {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringOf(rapid.OneOf(rapid.Rune(), rapid.RuneFrom([]rune(`"'\ -`)))).Draw(t, "value")
		require.Equal(t, values{"topic": value, "createTopic": "true"}, parse(t, `-TP "`+escape.Replace(value)+`" -CT`))
	})
}

func TestTheTraceFlagIsReadJoinedOrSpaced(t *testing.T) {
	for command, want := range map[string][3]string{
		"-T":              {"info", "false", "m4gcpubsub.mtr"},
		"-te":             {"error", "false", "m4gcpubsub.mtr"},
		"-TV+":            {"verbose", "true", "m4gcpubsub.mtr"},
		"-T a.log":        {"info", "false", "a.log"},
		"-T+ a.log":       {"info", "true", "a.log"},
		"-TE+A.log":       {"error", "true", "A.log"},
		"-T V + a.log":    {"verbose", "true", "a.log"},
		"-T e+ 'a b.log'": {"error", "true", "a b.log"},
		"-TV +a.log":      {"verbose", "true", "a.log"},
		`-T "E"`:          {"info", "false", "E"},
		"-TV E":           {"verbose", "false", "E"},
	} {
		require.Equal(t, values{"logLevel": want[0], "logAppend": want[1], "logFile": want[2], "topic": "x"}, parse(t, command+" -TP x"), command)
	}
}

func TestAMistakeIsNamed(t *testing.T) {
	for command, reason := range (values{
		"-XY 1":                     `"-XY" is not one of`,
		"-TP two words":             `"words" is not one of`,
		"-CT true":                  `"true" is not one of`,
		"-TP":                       "-TP needs a value",
		"-tp -CT":                   "-tp needs a value",
		"-TP a -TOPIC b":            "-TOPIC repeats -TP",
		"-T -TV":                    "-TV repeats -T",
		`-TP "a`:                    "quote is not closed",
		strings.Repeat(" ", 20_000): "longer than the limit",
	}) {
		_, err := adapter.Parse(command)
		require.ErrorContains(t, err, reason)
	}
}

func TestExtractLeavesOtherFlagsAndTheirValues(t *testing.T) {
	settings, others, err := adapter.Extract([]string{"--key", "-CT", "-tp", "a b", "-TV", "--quiet", "-MD", "-1"},
		func(arg string) bool { return arg == "--key" })
	require.NoError(t, err)
	require.Equal(t, []string{"--key", "-CT", "--quiet"}, others)
	require.Equal(t, []adapter.Setting{
		{Name: "-tp", Key: "topic", Value: "a b"},
		{Name: "-TV", Key: "logLevel", Value: "verbose"},
		{Name: "-TV", Key: "logFile", Value: "m4gcpubsub.mtr"},
		{Name: "-TV", Key: "logAppend", Value: "false"},
		{Name: "-MD", Key: "messageDeadlineSeconds", Value: "-1"},
	}, settings)
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"-TP persistent://t/ns/x -CT -BC 10", `-S "a\"b" -T V + 'x y'`, "-MD -1 -te+f", `"\`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, command string) {
		settings, err := adapter.Parse(command)
		if err != nil {
			require.ErrorAs(t, err, new(*pulsar.Error))
			require.Nil(t, settings)
		}
		seen := map[string]bool{}
		for _, setting := range settings {
			require.False(t, seen[setting.Key], "%s is set twice", setting.Key)
			require.True(t, strings.HasPrefix(setting.Name, "-"))
			seen[setting.Key] = true
		}
	})
}
