package translate

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"regexp"
	"strings"
)

// An id is idPrefix, a slug for people to read, "-" and a hash. Only the hash tells two ids apart.
const (
	idPrefix     = "pulsub-"
	hashAlphabet = "abcdefghijklmnopqrstuvwxyz234567"
	hashLength   = 20 // 100 bits
	maxIDLength  = 255

	// Each part of a slug is cut by itself, so that a long one cannot push out the others.
	// With the longest partition suffix and the separators, they add up to less than maxIDLength.
	maxNamespaceSlug    = 60
	maxLocalNameSlug    = 80
	maxSubscriptionSlug = 60
)

var (
	hashEncoding    = base32.NewEncoding(hashAlphabet).WithPadding(base32.NoPadding)
	partitionSuffix = regexp.MustCompile(`-partition-[0-9]{1,10}$`)
)

// TopicID gives the id of the Google topic behind one partition, or behind a plain topic.
// topicName is a full Pulsar name, such as persistent://public/default/orders-partition-3.
// The incarnation tells a topic from an earlier one of the same name.
func TopicID(installation, topicName, incarnation string) string {
	return idPrefix + topicSlug(topicName) + "-" + hash("topic", installation, topicName, incarnation)
}

// SubscriptionID gives the id of the Google subscription behind a subscription to one partition.
func SubscriptionID(installation, topicName, subscription, incarnation string) string {
	return idPrefix + topicSlug(topicName) + "." + slug(subscription, maxSubscriptionSlug) +
		"-" + hash("subscription", installation, topicName, subscription, incarnation)
}

// IsOwnedID tells whether id has the form that TopicID and SubscriptionID give.
// The form does not say which installation made it; the resource's labels do.
func IsOwnedID(id string) bool {
	hashStart := len(id) - hashLength
	return hashStart > len(idPrefix) && len(id) <= maxIDLength &&
		strings.HasPrefix(id, idPrefix) && id[hashStart-1] == '-' &&
		strings.Trim(id[hashStart:], hashAlphabet) == "" &&
		!strings.ContainsFunc(id, isUnreadable)
}

// Labels gives the labels that mark a resource as one installation's own.
// An installation is named by 16 lowercase hexadecimal characters.
func Labels(installation string) map[string]string {
	return map[string]string{"managed-by": "pulsub", "pulsub-installation": installation}
}

func topicSlug(topicName string) string {
	if _, path, found := strings.Cut(topicName, "://"); found {
		topicName = path
	}
	localStart := strings.LastIndexByte(topicName, '/') + 1
	namespace := strings.ReplaceAll(strings.TrimSuffix(topicName[:localStart], "/"), "/", ".")
	suffix := partitionSuffix.FindString(topicName[localStart:])
	local := strings.TrimSuffix(topicName[localStart:], suffix)
	return slug(namespace, maxNamespaceSlug) + "." + slug(local, maxLocalNameSlug) + suffix
}

// slug turns each run of unreadable characters into one "_", and keeps at most limit bytes.
func slug(text string, limit int) string {
	var out strings.Builder
	inRun := false
	for _, r := range text {
		if out.Len() == limit {
			break
		}
		switch {
		case !isUnreadable(r):
			out.WriteRune(r)
		case !inRun:
			out.WriteByte('_')
		}
		inRun = isUnreadable(r)
	}
	return out.String()
}

// isUnreadable picks out what an id may not hold. Google also allows "%", "+" and "~", but those
// need escaping in URLs and shells.
func isUnreadable(r rune) bool {
	readable := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '_' || r == '-'
	return !readable
}

// hash puts each field's length before it, so that no two lists of fields give the same input.
func hash(fields ...string) string {
	var framed []byte
	for _, field := range fields {
		framed = binary.BigEndian.AppendUint64(framed, uint64(len(field)))
		framed = append(framed, field...)
	}
	sum := sha256.Sum256(framed)
	return hashEncoding.EncodeToString(sum[:])[:hashLength]
}

var liteTopicPath = regexp.MustCompile(`^(?:projects/([^/]+)/locations/([^/]+)/topics/)?([A-Za-z][A-Za-z0-9._~+%-]{0,254})$`)

// SplitLiteTopic reads a Lite topic's path, or its bare id, which has no project and no location.
func SplitLiteTopic(text string) (project, location, id string, ok bool) {
	parts := liteTopicPath.FindStringSubmatch(text)
	if parts == nil {
		return "", "", "", false
	}
	return parts[1], parts[2], parts[3], true
}

// NamespacePrefix begins the id of every resource of a namespace's topics, and maybe of others with a similar name.
func NamespacePrefix(namespace string) string {
	return idPrefix + slug(strings.ReplaceAll(namespace, "/", "."), maxNamespaceSlug) + "."
}
