package manual

import (
	"fmt"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// goName matches `package.Name` and `package.Type.member`.
var goName = regexp.MustCompile("`([a-z]+)\\.([A-Za-z]+)(?:\\.([A-Za-z]+))?`")

func TestTheDevelopersPagesNameOnlyWhatTheCodeDeclares(t *testing.T) {
	sources := map[string]string{}
	for _, file := range files(t, ".go") {
		if !strings.HasSuffix(file, "_test.go") {
			sources[path.Base(path.Dir(file))] += read(t, file)
		}
	}
	names := goName.FindAllStringSubmatch(prose(t, "docs/develop/architecture.md")+prose(t, "docs/develop/development.md"), -1)
	require.NotEmpty(t, names)
	for _, name := range names {
		pkg, outer, member := name[1], name[2], name[3]
		if isFileOrProperty := outer == "go" || member == "ts" || pkg == "pulsub"; isFileOrProperty {
			continue
		}
		declaration := fmt.Sprintf(`(?m)^(func|type|var) %s\b`, outer)
		if member != "" {
			declaration = fmt.Sprintf(`(?m)^func \(\w* ?\*?%[1]s\) %[2]s\(|^type %[1]s struct \{\n(\t.*\n|\n)*\t%[2]s `, outer, member)
		}
		assert.True(t, regexp.MustCompile(declaration).MatchString(sources[pkg]), "%s is not declared", name[0])
	}
}
