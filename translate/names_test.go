package translate_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pulsub/pulsub/translate"
)

const (
	installation = "0123456789abcdef"
	orders       = "persistent://public/default/orders-partition-3"
)

// legalID is Google's grammar without "%", "+" and "~".
var legalID = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]{2,254}$`)

// If this test fails, existing installations lose their topics. Change the code, not the test.
func TestIDsAndLabelsNeverChange(t *testing.T) {
	assert.Equal(t, "pulsub-public.default.orders-partition-3-tkcx2pqoqpe6mn63uo4q",
		translate.TopicID(installation, orders, "1"))
	assert.Equal(t, "pulsub-public.default.orders-partition-3.billing-gqwihsj6tizrcuzu4sbf",
		translate.SubscriptionID(installation, orders, "billing", "1"))
	assert.Equal(t, "pulsub-shop.eu.sales.caf_50_-2y2e2ueq2sghui2opku5",
		translate.TopicID(installation, "persistent://shop/eu/sales/café 50%+", "7"))

	long := "persistent://" + strings.Repeat("t", 300) + "/ns/" + strings.Repeat("o", 3000) + "-partition-2147483647"
	assert.Equal(t, "pulsub-"+strings.Repeat("t", 60)+"."+strings.Repeat("o", 80)+"-partition-2147483647."+
		strings.Repeat("s", 60)+"-fmttnfxcunu3scjwcb6o",
		translate.SubscriptionID(installation, long, strings.Repeat("s", 3000), "1"))

	assert.Equal(t, map[string]string{"managed-by": "pulsub", "pulsub-installation": installation}, translate.Labels(installation))
}

func anyText() *rapid.Generator[string] {
	return rapid.Custom(func(t *rapid.T) string {
		piece := rapid.OneOf(rapid.String(), rapid.StringMatching(`[a-z%+~/:. -]{0,9}`), rapid.Just("\xff")).Draw(t, "piece")
		return strings.Repeat(piece, rapid.IntRange(1, 500).Draw(t, "repeats"))
	})
}

func TestIDsAreLegalAndKeepThePartitionAndSubscriptionVisible(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		suffix := fmt.Sprintf("-partition-%d", rapid.Int32Min(0).Draw(t, "partition"))
		name := "persistent://" + anyText().Draw(t, "namespace") + "/" + anyText().Draw(t, "local") + suffix
		incarnation := anyText().Draw(t, "incarnation")
		subscription := translate.SubscriptionID(installation, name, "audit"+anyText().Draw(t, "subscription"), incarnation)

		for _, id := range []string{translate.TopicID(installation, name, incarnation), subscription} {
			require.Regexp(t, legalID, id)
			require.True(t, translate.IsOwnedID(id), id)
			require.Contains(t, id, suffix)
		}
		require.Contains(t, subscription, suffix+".audit")
	})
}

func TestDifferentInputsNeverShareAnID(t *testing.T) {
	// Short fields from a tiny alphabet often run together, or have the same slug.
	field := rapid.StringOfN(rapid.RuneFrom([]rune("a/%é\x00")), 0, 2, -1)
	inputs := map[string]string{}
	rapid.Check(t, func(t *rapid.T) {
		for _, f := range rapid.SliceOfN(rapid.SliceOfN(field, 4, 4), 50, 50).Draw(t, "fields") {
			for id, input := range map[string]string{
				translate.TopicID(f[0], f[1], f[2]):              fmt.Sprintf("%q", f[:3]),
				translate.SubscriptionID(f[0], f[1], f[2], f[3]): fmt.Sprintf("%q", f),
			} {
				hash := id[strings.LastIndexByte(id, '-'):]
				if earlier, seen := inputs[hash]; seen {
					require.Equal(t, earlier, input)
				}
				inputs[hash] = input
				require.True(t, translate.IsOwnedID(id), id)
			}
		}
	})
}

func TestOtherPeoplesIDsAreNotOwned(t *testing.T) {
	own := translate.TopicID(installation, orders, "1")
	for _, id := range []string{
		"", "orders", "pulsub-", "pulsub-orders", "my-" + own, own + "-copy", own[:len(own)-1], own[:len(own)-1] + "0",
		"pulsub-x/topics/" + own, "pulsub-" + strings.Repeat("x", 255) + own,
	} {
		assert.False(t, translate.IsOwnedID(id), id)
	}
}
