package postgres

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"time"
)

const (
	mavenCentral = "https://repo.maven.apache.org/maven2"

	// Raising the major version would strand the clusters that this one made.
	downloadMajor   = 17
	downloadVersion = "17.11.0"

	downloadSizeMax = 128 << 20 // twice the largest archive
	downloadTimeout = 15 * time.Minute
)

// artifacts names the io.zonky.test.postgres build for each platform.
var artifacts = map[string]struct{ platform, sha256 string }{
	"linux/amd64":  {"linux-amd64", "0dd7b72b6f335b8ecfb355fa24c5781e8a93edd09880bb77eb52ebbf29b3e96d"},
	"linux/arm64":  {"linux-arm64v8", "8b042e0ea418b1927d95399207950da0734d27fe01e29503ade3bdc464ad4c2b"},
	"darwin/amd64": {"darwin-amd64", "d464ff178e9860ba204662ac23fa547504b7fd392392ff2fb92e3fd73b5bdb64"},
	"darwin/arm64": {"darwin-arm64v8", "a1c2786acb0c398f9b2d76806fc52f5dc8b222cbc8e9383a9b9702084daaf3a5"},
}

// download is a Postgres build on the web, and its place in the cache.
type download struct {
	url    string
	sha256 string
	dir    string
}

// downloadBinaries returns the folder of the downloaded Postgres, which it
// fetches unless some earlier process has.
func (s *Server) downloadBinaries(ctx context.Context) (string, error) {
	build, err := downloadFor(os.DirFS("/"), runtime.GOOS+"/"+runtime.GOARCH, s.cacheDir())
	if err != nil {
		return "", err
	}
	if err := build.install(ctx, s.cfg.Logger); err != nil {
		return "", err
	}
	bin := filepath.Join(build.dir, "bin")
	if _, err := binariesMajor(ctx, s.account, bin); err != nil {
		return "", fmt.Errorf("the download in %s does not work here: %w", build.dir, err)
	}
	return bin, nil
}

// cacheDir is shared between data directories wherever it can be.
func (s *Server) cacheDir() string {
	base, err := os.UserCacheDir()
	if os.Geteuid() == 0 {
		base, err = "/var/cache", nil // root's own is out of an unprivileged user's reach
	}
	if dir := filepath.Join(base, "pulsub"); err == nil && os.MkdirAll(dir, publicMode) == nil {
		return dir
	}
	return filepath.Join(s.cfg.DataDir, "cache")
}

// downloadFor picks the build for a platform, given the machine's file system.
func downloadFor(machine fs.FS, platform, cacheDir string) (download, error) {
	artifact, ok := artifacts[platform]
	if !ok {
		return download{}, fmt.Errorf("there is no download for %s", platform)
	}
	musl, _ := fs.Glob(machine, "lib/ld-musl-*")
	glibc, _ := fs.Glob(machine, "lib*/ld-linux-*")
	if len(musl) > 0 && len(glibc) == 0 {
		return download{}, errors.New("the download needs glibc, and this system has musl")
	}
	name := "embedded-postgres-binaries-" + artifact.platform
	return download{
		url:    fmt.Sprintf("%s/io/zonky/test/postgres/%s/%s/%[2]s-%[3]s.jar", mavenCentral, name, downloadVersion),
		sha256: artifact.sha256,
		dir:    filepath.Join(cacheDir, "postgres-"+downloadVersion+"-"+artifact.platform),
	}, nil
}

// install makes d.dir appear whole or not at all. Of several processes that need
// it at once, one downloads and the others wait.
func (d download) install(ctx context.Context, logger *slog.Logger) error {
	if exists(d.dir) {
		return nil
	}
	cache := filepath.Dir(d.dir)
	if err := makePublicDir(cache); err != nil {
		return err
	}
	lock, err := waitForLock(ctx, d.dir+".lock")
	if err != nil {
		return err
	}
	defer unlock(lock)
	if exists(d.dir) {
		return nil
	}

	draft := d.dir + ".draft"
	if err := errors.Join(os.RemoveAll(draft), os.Mkdir(draft, 0o700)); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	logger.Info("Downloading Postgres, once for this machine", "url", d.url, "to", d.dir)
	jar, tree := filepath.Join(draft, "jar"), filepath.Join(draft, "tree")
	if err := d.fetch(ctx, jar); err != nil {
		return fmt.Errorf("download %s: %w", d.url, err)
	}
	if err := unpackJar(ctx, jar, tree); err != nil {
		return fmt.Errorf("unpack %s: %w", d.url, err)
	}
	if err := os.Rename(tree, d.dir); err != nil {
		return err
	}
	return syncPath(cache)
}

// fetch saves the archive at path, and fails unless it has the pinned sum.
func (d download) fetch(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, downloadTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.url, nil)
	if err != nil {
		return err
	}
	request.Close = true // there will be no second request
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %s", response.Status)
	}

	file, err := os.Create(path)
	if err != nil {
		return err
	}
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, hash), io.LimitReader(response.Body, downloadSizeMax))
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if sum := hex.EncodeToString(hash.Sum(nil)); sum != d.sha256 {
		return fmt.Errorf("its SHA-256 is %s, not the expected %s", sum, d.sha256)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// makePublicDir overrides the umask, since Postgres may run as another user.
func makePublicDir(dir string) error {
	if err := os.MkdirAll(dir, publicMode); err != nil {
		return err
	}
	return os.Chmod(dir, publicMode)
}
