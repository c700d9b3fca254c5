package config

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// clientSettings are read by pulsub's other commands, which may share a server's environment.
var clientSettings = []string{"url", "token", "token-file", "ca-file"}

// StrayVariables names the PULSUB_ variables of an environment that are no setting. They cannot stop the start as
// an unknown key does, since a rolling upgrade sets a new release's variables for the old one too.
func StrayVariables(environment []string) (names []string) {
	known, flags, settings := map[string]bool{}, pflag.NewFlagSet("", pflag.ContinueOnError), Default()
	settings.AddFlags(flags)
	flags.VisitAll(func(flag *pflag.Flag) { known[Variable(flag.Name)] = true })
	for _, setting := range clientSettings {
		known[Variable(setting)] = true
	}
	for _, variable := range environment {
		name, _, _ := strings.Cut(variable, "=")
		// Kubernetes sets these for a service named pulsub.
		isServiceLink := strings.HasPrefix(name, "PULSUB_SERVICE_") || strings.HasPrefix(name, "PULSUB_PORT")
		if strings.HasPrefix(name, Variable("")) && !known[name] && !isServiceLink {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
