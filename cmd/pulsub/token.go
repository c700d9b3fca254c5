package main

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pulsub/pulsub/internal/app/cli"
	"github.com/pulsub/pulsub/internal/app/config"
	"github.com/pulsub/pulsub/internal/base/keyfile"
	"github.com/pulsub/pulsub/internal/control/auth"
)

func newTokenCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "token",
		Short: "Make tokens, and the secret that signs them",
		Args:  noArguments,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(newCreateTokenCommand(), newCreateSecretCommand())
	return command
}

type tokenFlags struct {
	auth.Claims
	secretFile, privateKeyFile string
	life                       time.Duration
}

func newCreateTokenCommand() *cobra.Command {
	var f tokenFlags
	command := &cobra.Command{
		Use:   "create --role ROLE --secret-file FILE",
		Short: "Print a token for a role. It needs no server",
		Args:  noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("expires-in") {
				if f.life < time.Second {
					return cli.Usage(errors.New("--expires-in must be at least 1s: leave it out for a token that never expires"))
				}
				f.Expires = time.Now().Add(f.life)
			}
			token, err := f.sign()
			if err != nil {
				return cli.Usage(err)
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), token)
			return err
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.Role, "role", "", "the `role` that the token stands for")
	flags.StringVar(&f.secretFile, "secret-file", "", "`file` with the server's secret (default: PULSUB_AUTH_SECRET_FILE)")
	flags.StringVar(&f.privateKeyFile, "private-key-file", "", "`file` with the private key of the server's public one, in DER or PEM")
	flags.Var(config.Duration(&f.life), "expires-in", "how long the token holds, such as 12h or 90d (default: for ever)")
	flags.StringVar(&f.Audience, "audience", "", "the server's --auth-audience `name`")
	flags.StringVar(&f.Issuer, "issuer", "", "the server's --auth-issuer `name`")
	flags.StringVar(&f.RoleClaim, "role-claim", "", "the server's --auth-role-claim `name`")
	return command
}

func (f *tokenFlags) sign() (string, error) {
	if f.Role == "" {
		return "", errors.New("--role is missing: it says who the token stands for")
	}
	key, err := f.key()
	if err != nil {
		return "", err
	}
	return auth.Sign(key, f.Claims)
}

func (f *tokenFlags) key() (any, error) {
	path := cmp.Or(f.privateKeyFile, f.secretFile, strings.TrimSpace(os.Getenv(config.Variable("auth-secret-file"))))
	if path == "" || (f.secretFile != "" && f.privateKeyFile != "") {
		return nil, errors.New("give either --secret-file or --private-key-file")
	}
	content, err := keyfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("the key: %w", err)
	}
	if f.privateKeyFile != "" {
		return auth.ParsePrivateKey(content)
	}
	secrets, err := auth.ParseSecret(content)
	if err != nil {
		return nil, err
	}
	return secrets[0], nil
}

func newCreateSecretCommand() *cobra.Command {
	var output string
	command := &cobra.Command{
		Use:   "create-secret [--output FILE]",
		Short: "Make a random secret for --auth-secret-file, in base64",
		Args:  noArguments,
		RunE: func(command *cobra.Command, _ []string) error {
			secret := make([]byte, auth.MinSecretBytes)
			_, _ = rand.Read(secret) // It never fails.
			line := base64.StdEncoding.EncodeToString(secret)
			if output == "" || output == "-" {
				_, err := fmt.Fprintln(command.OutOrStdout(), line)
				return err
			}
			return writeSecret(output, line)
		},
	}
	command.Flags().StringVar(&output, "output", "", "a new `file`, which only you can read (default: standard output)")
	return command
}

func writeSecret(path, line string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		return fmt.Errorf("%s exists, and replacing it would void its tokens: remove it first if you mean to", path)
	} else if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, line)
	return errors.Join(err, file.Sync(), file.Close())
}
