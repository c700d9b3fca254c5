package config

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// duration is a flag that also takes days, which Go's own does not.
type duration time.Duration

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if value := time.Duration(*d); value > 0 && value%day == 0 {
		return strconv.FormatInt(int64(value/day), 10) + "d"
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	text, unit := strings.ReplaceAll(text, " ", ""), time.Duration(1)
	if days, found := strings.CutSuffix(text, "d"); found {
		text, unit = days+"h", day/time.Hour
	}
	value, err := time.ParseDuration(text)
	if err != nil || value*unit/unit != value {
		return errors.New("expected a number and a unit, such as 30s, 15m, 12h or 7d")
	}
	*d = duration(value * unit)
	return nil
}
