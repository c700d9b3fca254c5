package cli

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/pulsub/pulsub/internal/base/certs"
	"github.com/pulsub/pulsub/internal/base/keyfile"
	"github.com/pulsub/pulsub/internal/base/weburl"
	"github.com/pulsub/pulsub/internal/control/client"
)

// DefaultURL is where a server with no flags listens.
const DefaultURL = "http://127.0.0.1:8080"

// Server is how a command reaches pulsub. What is empty is read from the environment.
type Server struct {
	URL    string
	CAFile string
	Credentials
}

// Credentials are a token, or the file that holds one.
type Credentials struct{ Token, TokenFile string }

// ServerURL is the flag's value, else PULSUB_URL, else the fallback.
func ServerURL(flag, fallback string) (string, error) {
	url := cmp.Or(flag, variable("PULSUB_URL"), fallback)
	if !weburl.IsValid(url) {
		return "", Usage(errors.New("--url and PULSUB_URL must look like " + DefaultURL))
	}
	return url, nil
}

// Dial gives a client of the server.
func Dial(server Server) (*client.Client, error) {
	url, err := ServerURL(server.URL, DefaultURL)
	if err != nil {
		return nil, err
	}
	token, tokenErr := server.Read()
	trust, trustErr := Trust(server.CAFile)
	return client.NewTrusting(url, trust).WithToken(token), Usage(errors.Join(tokenErr, trustErr))
}

// Trust adds the authorities in a file, or else in PULSUB_CA_FILE, to the system's. With neither it gives nil.
func Trust(caFile string) (trust *tls.Config, err error) {
	if caFile = cmp.Or(caFile, variable("PULSUB_CA_FILE")); caFile != "" {
		if trust, err = certs.Trusting(caFile); err != nil {
			return nil, fmt.Errorf("--ca-file or PULSUB_CA_FILE: %w", err)
		}
	}
	return trust, nil
}

// Read gives the token, or "" if there is none.
func (c Credentials) Read() (string, error) {
	tokenName, fileName := "--token", "--token-file"
	if c == (Credentials{}) {
		tokenName, fileName = "PULSUB_TOKEN", "PULSUB_TOKEN_FILE" //nolint:gosec // These are the variables' names.
		c = Credentials{Token: variable(tokenName), TokenFile: variable(fileName)}
	}
	switch {
	case c.Token != "" && c.TokenFile != "":
		return "", fmt.Errorf("give %s or %s, not both", tokenName, fileName)
	case c.Token != "":
		return cleanToken(tokenName, []byte(c.Token))
	case c.TokenFile != "":
		return readToken(fileName, c.TokenFile)
	}
	return "", nil
}

func readToken(setting, path string) (string, error) {
	text, err := keyfile.Read(path)
	if err != nil {
		return "", fmt.Errorf("%s: %w", setting, err)
	}
	return cleanToken(setting, text)
}

// cleanToken takes a token as it is copied from a header, or from Pulsar's authParams.
func cleanToken(setting string, text []byte) (string, error) {
	token := strings.TrimPrefix(strings.TrimPrefix(string(keyfile.Trim(text)), "Bearer "), "token:")
	if token == "" || strings.ContainsFunc(token, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return "", fmt.Errorf("%s must hold one token, on one line", setting)
	}
	return token, nil
}
