// Package console holds the web console's files. They are served as they are written, with no build step, and call
// only the documented HTTP API.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"fmt"
	"html/template"
	"io/fs"
	"path"
	"strings"
	"sync"
)

// Assets is the path under which the page asks for its files, in a folder named by a digest of them all.
const Assets = "/console/assets/"

// ContentSecurityPolicy allows the console's own files and the API, and no way to turn text into markup or code.
const ContentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

var (
	//go:embed static
	static embed.FS
	//go:embed page.html
	pageTemplate string
)

// contentTypes does not go by the machine's own table, on which a script may be text/plain.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml",
}

// File is ready to be served.
type File struct {
	Body              []byte
	ContentType, ETag string
	// Immutable says that its address will never give anything else.
	Immutable bool
}

// Page is the one document of all views.
func Page() File { return load().page }

// Asset finds a file by its path below Assets. During an upgrade the page may have come from a replica with another digest.
func Asset(below string) (File, bool) {
	digest, name, _ := strings.Cut(below, "/")
	file, found := load().assets[name]
	file.Immutable = digest == load().digest
	return file, found
}

type files struct {
	page   File
	digest string
	assets map[string]File
}

// load panics only for a fault in what is embedded, which any test of the console meets.
var load = sync.OnceValue(func() files {
	assets := map[string]File{}
	var modules []string
	all := sha256.New()
	err := fs.WalkDir(static, "static", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		body, err := static.ReadFile(name)
		name = strings.TrimPrefix(name, "static/")
		all.Write(append([]byte(name), body...))
		if assets[name] = newFile(name, body); path.Ext(name) == ".js" {
			modules = append(modules, name)
		}
		return err
	})
	if err != nil {
		panic(err)
	}
	// The page names every module, so that the browser need not find them one round trip after another.
	var page bytes.Buffer
	digest := hex.EncodeToString(all.Sum(nil)[:8])
	if err := template.Must(template.New("").Parse(pageTemplate)).Execute(&page, map[string]any{"Folder": Assets + digest, "Modules": modules}); err != nil {
		panic(err)
	}
	return files{page: newFile("page.html", page.Bytes()), digest: digest, assets: assets}
})

func newFile(name string, body []byte) File {
	sum := sha256.Sum256(body)
	return File{Body: body, ContentType: contentTypes[path.Ext(name)], ETag: fmt.Sprintf(`"%x"`, sum[:12])}
}
