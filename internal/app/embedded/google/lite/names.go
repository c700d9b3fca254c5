package lite

import (
	"cmp"
	"hash/fnv"
	"path"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pulsub/pulsub/internal/app/embedded/google/host"
)

const (
	reservationsCollection  = "reservations"
	topicsCollection        = "topics"
	subscriptionsCollection = "subscriptions"
	operationsCollection    = "operations"

	maxProjectLength = 255
)

var (
	locationPattern = regexp.MustCompile(`^projects/([^/\pC]+)/locations/([a-z0-9]{1,40}-[a-z0-9]{1,40})(-[a-z0-9]{1,40})?$`)
	idPattern       = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._~+%-]{2,254}$`)
)

// location is a region, or a zone in it, of a project.
type location struct {
	project    string // its number
	region     string
	zoneSuffix string // "-a", or empty
}

func (l location) String() string {
	return "projects/" + l.project + "/locations/" + l.region + l.zoneSuffix
}

func (l location) isZone() bool { return l.zoneSuffix != "" }

func parseLocation(written string) (location, error) {
	parts := locationPattern.FindStringSubmatch(written)
	// As a repeat in the pattern, this limit would cost every start of pulsub 10 MB to compile.
	if parts == nil || utf8.RuneCountInString(parts[1]) > maxProjectLength {
		return location{}, host.Invalid("invalid location %.400q: write projects/{project}/locations/{location}, "+
			"with a region such as us-central1 or a zone such as us-central1-a", written)
	}
	return location{projectNumber(parts[1]), parts[2], parts[3]}, nil
}

// projectNumber gives every project id a lasting number of 12 digits, since Lite's replies use numbers.
func projectNumber(project string) string {
	if strings.Trim(project, "0123456789") == "" {
		return project
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(project)) // A hash cannot fail.
	return strconv.FormatUint(1e11+hash.Sum64()%9e11, 10)
}

// name is the path of a resource.
type name struct {
	location
	collection, id string
}

func (n name) String() string { return n.location.String() + "/" + n.collection + "/" + n.id }

func parseName(written, collection string) (name, error) {
	folder, id := path.Split(written)
	parent, ok := strings.CutSuffix(folder, "/"+collection+"/")
	if !ok {
		return name{}, host.Invalid("invalid resource name %.700q: write projects/{project}/locations/{location}/%s/{id}", written, collection)
	}
	at, err := parseLocation(parent)
	return name{at, collection, id}, cmp.Or(err, checkID(id))
}

func checkID(id string) error {
	if !idPattern.MatchString(id) || strings.HasPrefix(strings.ToLower(id), "goog") {
		return host.Invalid("invalid resource id %.300q: use 3 to 255 letters, digits and -_.~+%%, "+
			`starting with a letter and not with "goog"`, id)
	}
	return nil
}
