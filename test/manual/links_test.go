// Package manual checks that the manual's links, and the pages that the source names, lead somewhere.
// The manual's examples need a server, so test/e2e runs those.
package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	repository = os.DirFS("../..")

	codeBlock     = regexp.MustCompile("(?s)```.*?```")
	link          = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading       = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor   = regexp.MustCompile(`[^\pL\pN_ -]`)
	pageInSource  = regexp.MustCompile(`\bdocs/[\w/-]+\.md(#[\w-]+)?`)
	sourceSuffix  = []string{"", ".go", ".java", ".js", ".html", ".json", ".yml", ".yaml", ".py", ".sql"}
	skippedFolder = []string{".git", "bin", "dist", "target", "node_modules"}
)

func TestEveryLinkOfTheManualLeadsSomewhere(t *testing.T) {
	for _, page := range files(t, ".md") {
		for _, target := range links(t, page) {
			assertExists(t, page, target)
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	const index = "docs/README.md"
	pages := slices.DeleteFunc(files(t, ".md"), func(page string) bool { return page == index || !strings.HasPrefix(page, "docs/") })
	require.ElementsMatch(t, pages, links(t, index))
}

func TestEveryPageThatTheSourceNamesExists(t *testing.T) {
	named := 0
	for _, file := range files(t, sourceSuffix...) {
		for _, target := range pageInSource.FindAllString(read(t, file), -1) {
			assertExists(t, file, target)
			named++
		}
	}
	require.NotZero(t, named)
}

// assertExists checks a path from the repository's root, and its anchor if it has one.
func assertExists(t *testing.T, from, target string) {
	t.Helper()
	file, anchor, hasAnchor := strings.Cut(target, "#")
	_, err := fs.Stat(repository, file)
	if assert.NoError(t, err, "%s names %s", from, target) && hasAnchor {
		assert.Contains(t, anchors(t, file), anchor, "%s names %s", from, target)
	}
}

// links returns a page's relative links as paths from the repository's root.
func links(t *testing.T, page string) (targets []string) {
	t.Helper()
	for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
		switch target := match[1]; {
		case strings.HasPrefix(target, "#"):
			targets = append(targets, page+target)
		case !strings.Contains(target, "://"):
			targets = append(targets, path.Join(path.Dir(page), target))
		}
	}
	return targets
}

// anchors returns the anchors that GitHub makes of a page's headings.
func anchors(t *testing.T, page string) (names []string) {
	t.Helper()
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		names = append(names, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return names
}

func prose(t *testing.T, page string) string {
	t.Helper()
	return codeBlock.ReplaceAllString(read(t, page), "")
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := fs.ReadFile(repository, file)
	require.NoError(t, err)
	return string(text)
}

func files(t *testing.T, suffixes ...string) (found []string) {
	t.Helper()
	require.NoError(t, fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(skippedFolder, entry.Name()):
			return fs.SkipDir
		case entry.Type().IsRegular() && slices.Contains(suffixes, path.Ext(name)):
			found = append(found, name)
		}
		return nil
	}))
	require.NotEmpty(t, found)
	return found
}
