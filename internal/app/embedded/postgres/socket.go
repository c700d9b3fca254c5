package postgres

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

const (
	// port only names the socket file. It is always given, or PGPORT would apply.
	port       = "5432"
	socketFile = ".s.PGSQL." + port

	// socketPathMax is what fits macOS' sockaddr_un. Linux allows four bytes more.
	socketPathMax = 103
)

// socketDirFor returns the folder for the socket of a data directory. It depends
// on nothing else, not even TMPDIR, so that the URL never changes.
func socketDirFor(dataDir string) string {
	dir := filepath.Join(dataDir, "run")
	// Clients read a comma in a host as the start of another host.
	if len(filepath.Join(dir, socketFile)) <= socketPathMax && !strings.Contains(dir, ",") {
		return dir
	}
	sum := sha256.Sum256([]byte(dataDir))
	return fmt.Sprintf("/tmp/pulsub-%d-%x", os.Geteuid(), sum[:8])
}

// prepareSocketDir leaves dir private to the account and free of a dead server's
// socket. Its name can be guessed, so one that somebody else made is refused.
func prepareSocketDir(dir string, owner account) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("create the socket's folder: %w", err)
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if uid, _ := ownerOf(info); !info.IsDir() || uid != os.Geteuid() && uid != owner.hostUID() {
		return fmt.Errorf("%s is needed for the socket, but is not a folder of this user's: remove it", dir)
	}
	if err := os.Chmod(dir, 0o700); err != nil { //nolint:gosec // A folder needs its x bit.
		return err
	}
	for _, name := range []string{socketFile, socketFile + ".lock"} {
		if err := removeIfPresent(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return owner.own(dir)
}

// socketURL has one parameter and so no "&", which lets a shell take it unquoted.
func socketURL(dir, name string) string {
	// libpq does not read "+" as a space.
	host := strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(dir))
	return fmt.Sprintf("postgres://%s@:%s/%s?host=%s", superuser, port, name, host)
}

func removeIfPresent(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
