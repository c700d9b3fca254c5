package certs_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsub/pulsub/internal/base/certs"
	"github.com/pulsub/pulsub/internal/testkit/certstest"
)

func read(t *testing.T, file string) []byte {
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	return content
}

// servedName lets the bubble's clock pass the time between two looks.
func servedName(pair *certs.Pair) string {
	time.Sleep(time.Second)
	return pair.Current().Leaf.Subject.CommonName
}

func TestOnlyAWholeNewPairReplacesTheOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		authority := certstest.New(t)
		certFile, keyFile := authority.Issue("old", time.Hour)
		pair, err := certs.Load(certFile, keyFile, slog.New(slog.NewTextHandler(&log, nil)))
		require.NoError(t, err)
		newCert, newKey := authority.Issue("new", time.Hour)
		expiredCert, expiredKey := authority.Issue("expired", -time.Hour)
		cert, key := read(t, newCert), read(t, newKey)
		write := func(cert, key []byte) {
			require.NoError(t, os.WriteFile(certFile, cert, 0o600))
			require.NoError(t, os.WriteFile(keyFile, key, 0o600))
		}
		for reason, files := range map[string][2][]byte{
			"does not match":  {cert, read(t, keyFile)},
			"in certificate":  {nil, key},
			"in key input":    {cert, key[:len(key)/2]},
			"is cut short":    {cert[:len(cert)-100], key},
			"cate expired at": {read(t, expiredCert), read(t, expiredKey)},
		} {
			write(files[0], files[1])
			require.Equal(t, "old", servedName(pair), reason)
			require.Equal(t, "old", servedName(pair), reason)
			require.Equal(t, 1, strings.Count(log.String(), reason), log.String())
		}
		asOnWindows := func(text []byte) []byte {
			return append([]byte("\ufeff"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...)
		}
		write(asOnWindows(cert), asOnWindows(key))
		require.Equal(t, "new", servedName(pair))
	})
}

func TestKubernetesSwapsASymlink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority, mount := certstest.New(t), t.TempDir()
		project := func(name string) {
			certFile, _ := authority.Issue(name, time.Hour)
			require.NoError(t, os.Symlink(filepath.Dir(certFile), mount+"/..data_tmp"))
			require.NoError(t, os.Rename(mount+"/..data_tmp", mount+"/..data"))
		}
		project("old")
		for _, file := range []string{"/tls.crt", "/tls.key"} {
			require.NoError(t, os.Symlink("..data"+file, mount+file))
		}
		pair, err := certs.Load(mount+"/tls.crt", mount+"/tls.key", slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		require.Equal(t, "old", servedName(pair))
		project("new")
		require.Equal(t, "new", servedName(pair))
	})
}

func TestAWrongFileIsNamed(t *testing.T) {
	certFile, keyFile := certstest.New(t).Issue("any", time.Hour)
	_, err := certs.Load(keyFile, certFile, slog.New(slog.DiscardHandler))
	require.ErrorContains(t, err, "switched")
	_, err = certs.Load(certFile, keyFile+".missing", slog.New(slog.DiscardHandler))
	require.ErrorContains(t, err, "tls-key-file")
	_, err = certs.Trusting(keyFile)
	require.ErrorContains(t, err, "must hold a certificate")
}

func TestABundleOfManyAuthoritiesIsRead(t *testing.T) {
	file := certstest.New(t).File
	require.NoError(t, os.WriteFile(file, bytes.Repeat(read(t, file), 500), 0o600))
	_, err := certs.Trusting(file)
	require.NoError(t, err)
}
