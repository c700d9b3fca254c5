package config

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

const day = 24 * time.Hour

// duration is a flag that also takes days, which Go's own does not.
type duration time.Duration

// Duration is such a flag for a command that is not the server.
func Duration(value *time.Duration) pflag.Value { return (*duration)(value) }

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if value := time.Duration(*d); value > 0 && value%day == 0 {
		return strconv.FormatInt(int64(value/day), 10) + "d"
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	text, factor := strings.ReplaceAll(text, " ", ""), int64(1)
	if days, found := strings.CutSuffix(text, "d"); found {
		text, factor = days+"h", int64(day/time.Hour)
	}
	value, err := time.ParseDuration(text)
	scaled := int64(value) * factor
	if err != nil || scaled/factor != int64(value) {
		return errors.New("expected a number and a unit, such as 30s, 15m, 12h or 7d")
	}
	*d = duration(scaled)
	return nil
}
