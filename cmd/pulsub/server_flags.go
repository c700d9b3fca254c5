package main

import (
	"github.com/spf13/pflag"

	"github.com/pulsub/pulsub/internal/app/cli"
)

// addServerFlags defines how a command reaches pulsub, for cli.Dial.
func addServerFlags(flags *pflag.FlagSet, server *cli.Server) {
	flags.StringVar(&server.URL, "url", "", "the server's `URL` (default: PULSUB_URL, else "+cli.DefaultURL+")")
	addTokenFlags(flags, &server.Credentials)
	addCAFlag(flags, &server.CAFile)
}

func addCAFlag(flags *pflag.FlagSet, file *string) {
	flags.StringVar(file, "ca-file", "", "PEM `file` with certificate authorities to trust beside the system's (default: PULSUB_CA_FILE)")
}

func addTokenFlags(flags *pflag.FlagSet, credentials *cli.Credentials) {
	flags.StringVar(&credentials.Token, "token", "", "the `token` to show pulsub, which other users of this machine can see here (default: PULSUB_TOKEN)")
	flags.StringVar(&credentials.TokenFile, "token-file", "", "`file` with the token to show pulsub (default: PULSUB_TOKEN_FILE)")
}
