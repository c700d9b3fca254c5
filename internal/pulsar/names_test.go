package pulsar_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsub/pulsub/internal/pulsar"
)

func anyTopic(t *rapid.T) pulsar.Topic {
	identifier := rapid.StringMatching(`[-=:.\w]{1,8}`)
	cluster := rapid.OneOf(rapid.Just(""), identifier).Draw(t, "cluster")
	namespace, err := pulsar.NewNamespace(identifier.Draw(t, "tenant"), cluster, identifier.Draw(t, "namespace"))
	require.NoError(t, err)
	pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{"/", "-partition-", "0", "1", "+", "-", "%", "persistent://"}))
	topic, err := pulsar.NewTopic(namespace, strings.Join(rapid.SliceOfN(pieces, 1, 4).Draw(t, "local"), ""))
	if err != nil {
		t.Skip("not a name")
	}
	return topic
}

func TestTopicNamesRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		topic := anyTopic(t)
		parsed, err := pulsar.ParseTopic(topic.String())
		require.NoError(t, err)
		require.Equal(t, topic, parsed)

		parent, index := topic.Split()
		require.Equal(t, topic, parent.Partition(index))

		wanted := rapid.IntRange(0, math.MaxInt32).Draw(t, "index")
		parent, index = topic.Partition(wanted).Split()
		require.Equal(t, topic, parent)
		require.Equal(t, wanted, index)
	})
}

func TestParseTopicExpandsShortNames(t *testing.T) {
	for text, want := range map[string]string{
		"orders":                   "persistent://public/default/orders",
		"a/b/orders":               "persistent://a/b/orders",
		"persistent://a/c/b/x/y/z": "persistent://a/c/b/x/y/z",
	} {
		topic, err := pulsar.ParseTopic(text)
		require.NoError(t, err)
		require.Equal(t, want, topic.String())
	}
	for _, text := range []string{"", " ", "a/b", "a/c/b/orders", "persistent://orders", "persistent://a//b/orders", "persistent://a/b/", "non-persistent://a/b/c"} {
		_, err := pulsar.ParseTopic(text)
		require.ErrorContains(t, err, "not valid", "%q", text)
	}
}

func TestOnlyACanonicalIndexNamesAPartition(t *testing.T) {
	for _, local := range []string{"x-partition-01", "x-partition-+1", "x-partition--1", "x-partition-", "-partition-1", "x-partition-2147483648"} {
		_, index := pulsar.Topic{Local: local}.Split()
		require.Equal(t, pulsar.NoPartition, index, local)
	}
}

func TestAPartitionsSuffixDoesNotCountTowardsTheLimit(t *testing.T) {
	longest := strings.Repeat("😀", pulsar.MaxNameLength)
	_, err := pulsar.ParseTopic(longest + "-partition-1023")
	require.NoError(t, err)
	_, err = pulsar.ParseTopic(longest + "x")
	require.ErrorContains(t, err, "limit")
}
