package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pulsub/pulsub/internal/app/cli"
	"github.com/pulsub/pulsub/internal/workers/adapter"
)

// settingFlag is the long flag of a setting that cli checks. A usage without a `placeholder` makes it a switch.
type settingFlag struct{ name, key, usage string }

var sharedFlags = []settingFlag{
	{"topic", "topic", "persistent://tenant/namespace/topic, or the `name` of a Google topic"},
	{"project", "project", "Google project `id` (default: PULSUB_PROJECT)"},
	{"credentials-file", adapter.CredentialsFile, "service account key `file` (default: PULSUB_CREDENTIALS_FILE, else Application Default Credentials)"},
	{"user", adapter.User, "the `name` that a Pulsar topic's stats show for this client, and that deduplication goes by"},
	{"retry-attempts", "retryAttempts", "`count` of retries after a passing fault (default 5)"},
	{"retry-delay-ms", "retryDelayMs", "`milliseconds` before a retry (default 1000)"},
	{"log-level", adapter.LogLevel, "`level` of the log: off, error, info or verbose (default: off, or info with --log-file)"},
	{"log-file", adapter.LogFile, "`file` for the log (default: standard error)"},
	{"log-append", adapter.LogAppend, "add to the log file; =false empties it first (default true)"},
}

// newTransferCommand completes produce or consume. It parses the flags itself: pflag would read -TP as -T -P.
func newTransferCommand(command *cobra.Command, own []settingFlag, fileUsage string, run func(context.Context, cli.Options) error) *cobra.Command {
	options := cli.Options{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	flags, settings := command.Flags(), slices.Concat(sharedFlags[:1], own, sharedFlags[1:])
	flags.SortFlags = false
	flags.StringVar(&options.File, "file", "", fileUsage)
	flags.StringVar((*string)(&options.Format), "format", "", "`format`: lines (the default), jsonl, logical (-LMM), or for consume raw")
	for _, setting := range settings {
		setting.define(flags)
	}
	addServerFlags(flags, &options.Server)
	flags.StringVar(&options.Endpoint, "pubsub-endpoint", "", "`host:port` of an emulator or of pulsub local (default: PULSUB_PUBSUB_ENDPOINT, else PUBSUB_EMULATOR_HOST)")
	flags.StringVar(&options.Location, "location", "", "Google `region` to call, such as europe-west1 (default: PULSUB_LOCATION)")
	flags.BoolVar(&options.Quiet, "quiet", false, "show no progress on a terminal")
	command.DisableFlagParsing = true
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if options.Settings, err = parseSettings(flags, settings, args); err != nil {
			return command.FlagErrorFunc()(command, err)
		}
		if flags.Changed("help") {
			return command.Help()
		}
		if err := noArguments(command, flags.Args()); err != nil {
			return err
		}
		// A write to a closed pipe then fails in place of ending the process, which has messages to hand back.
		signal.Ignore(syscall.SIGPIPE)
		return run(command.Context(), options)
	}
	return command
}

func (f settingFlag) define(flags *pflag.FlagSet) {
	usage := f.usage
	if at := slices.IndexFunc(adapter.Flags, func(flag adapter.Flag) bool { return flag.Key == f.key }); at >= 0 {
		usage = fmt.Sprintf("%s [%s]", usage, adapter.Flags[at].Names[0])
	}
	if strings.Contains(usage, "`") {
		flags.String(f.name, "", usage)
	} else {
		flags.Bool(f.name, false, usage)
	}
}

func parseSettings(flags *pflag.FlagSet, long []settingFlag, args []string) ([]adapter.Setting, error) {
	settings, others, err := adapter.Extract(args, func(arg string) bool {
		name, isLong := strings.CutPrefix(arg, "--")
		flag := flags.Lookup(name)
		return isLong && flag != nil && flag.NoOptDefVal == ""
	})
	if err != nil {
		return nil, err
	}
	if err := flags.Parse(others); err != nil {
		return nil, err
	}
	for _, setting := range long {
		if flag := flags.Lookup(setting.name); flag.Changed {
			settings = append(settings, adapter.Setting{Name: "--" + setting.name, Key: setting.key, Value: flag.Value.String()})
		}
	}
	return settings, nil
}
