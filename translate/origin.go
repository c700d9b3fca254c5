package translate

import (
	"strconv"
	"strings"
)

const (
	originLabel = "pulsub-origin-"
	// Google allows 64 labels of 63 lowercase characters. Two name the installation, and some are left for its operator.
	maxOriginLabels = 56
	labelLength     = 63
	// MaxOrigin is the size in bytes of the largest record that labels hold.
	MaxOrigin = maxOriginLabels * labelLength * 5 / 8
)

// OriginLabels spreads a record over numbered labels, in base32. One that is too large gets none.
func OriginLabels(record []byte) map[string]string {
	labels := map[string]string{}
	if len(record) > MaxOrigin {
		return labels
	}
	for text := hashEncoding.EncodeToString(record); text != ""; {
		n := min(len(text), labelLength)
		labels[originLabel+strconv.Itoa(len(labels))] = text[:n]
		text = text[n:]
	}
	return labels
}

// OriginIn undoes OriginLabels. It is empty if the labels hold no record.
func OriginIn(labels map[string]string) []byte {
	var text strings.Builder
	for i := range maxOriginLabels {
		text.WriteString(labels[originLabel+strconv.Itoa(i)])
	}
	record, err := hashEncoding.DecodeString(text.String())
	if err != nil {
		return nil
	}
	return record
}

// SplitID gives the part of an id that is for people, and the hash that tells it from all others.
func SplitID(id string) (readable, hash string) {
	at := max(len(id)-hashLength, 0)
	return id[:at], id[at:]
}
