package pulsar

import (
	"math"
	"strings"
	"unicode/utf16"

	"github.com/twmb/murmur3"
)

// HashingScheme maps a key to a partition, as Pulsar's Java client does.
type HashingScheme int

// The schemes of Pulsar's Java client. The first is its default.
const (
	JavaStringHash HashingScheme = iota
	Murmur3Hash
)

// ParseHashingScheme reads a scheme's name in any letter case. No name means the default.
func ParseHashingScheme(name string) (HashingScheme, error) {
	switch strings.ToLower(name) {
	case "", "javastringhash":
		return JavaStringHash, nil
	case "murmur3_32hash":
		return Murmur3Hash, nil
	}
	return 0, Refuse(Invalid, "hashingScheme must be JavaStringHash or Murmur3_32Hash, not %q", name)
}

func (s HashingScheme) String() string {
	if s == Murmur3Hash {
		return "Murmur3_32Hash"
	}
	return "JavaStringHash"
}

// Hash is never negative: Java masks the sign bit, which is not the absolute value.
func (s HashingScheme) Hash(key string) int {
	if s == Murmur3Hash {
		return int(murmur3.StringSum32(key) & math.MaxInt32)
	}
	var hash uint32
	var units [2]uint16
	for _, r := range key {
		for _, unit := range utf16.AppendRune(units[:0], r) {
			hash = 31*hash + uint32(unit)
		}
	}
	return int(hash & math.MaxInt32)
}
