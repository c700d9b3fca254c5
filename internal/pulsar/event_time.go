package pulsar

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// MaxEventSeconds bounds an event time on either side of 1970, at about 285,000 years. Its microseconds, which Spark reads, then fit 64 bits.
const MaxEventSeconds int64 = 9e12

// calendarCycle is the number of years after which the calendar repeats.
const calendarCycle = 400

// FormatEventTime gives "" for none. As in ISO 8601 and Pulsar, a year outside 0 to 9999 has a sign.
func FormatEventTime(at time.Time) string {
	if at = at.UTC(); at.IsZero() {
		return ""
	}
	if at.Year() > 9999 {
		return "+" + at.Format(time.RFC3339Nano)
	}
	return at.Format(time.RFC3339Nano)
}

// ParseEventTime undoes FormatEventTime, and takes any zone.
func ParseEventTime(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	plain, years := text, 0
	// Go reads only years of four digits, so another is read as the one from 2000 on that has the same calendar.
	if end := strings.IndexByte(text[1:], '-') + 1; end > 4 && end < 8 && (text[0] == '+' || text[0] == '-') {
		if year, err := strconv.Atoi(text[:end]); err == nil {
			same := 2000 + year%calendarCycle
			plain, years = strconv.Itoa(same)+text[end:], year-same
		}
	}
	// Java leaves the seconds out when they are zero.
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if at, err := time.Parse(layout, plain); err == nil {
			return at.UTC().AddDate(years, 0, 0), nil
		}
	}
	return time.Time{}, fmt.Errorf("eventTime must be a time with its zone, such as 2024-05-01T12:00:00Z, not %.40q", text)
}

// EventTimeOfMillis takes 0 for none, as Pulsar does.
func EventTimeOfMillis(millis int64) (time.Time, error) {
	if millis == 0 {
		return time.Time{}, nil
	}
	return EventTimeOf(millis/1000, millis%1000*int64(time.Millisecond))
}

// EventTimeOf is time.Unix within MaxEventSeconds.
func EventTimeOf(seconds, nanos int64) (time.Time, error) {
	if seconds < -MaxEventSeconds || seconds > MaxEventSeconds {
		return time.Time{}, fmt.Errorf("eventTime must be within 285,000 years of 1970, and is %d seconds from it: check its unit", seconds)
	}
	return time.Unix(seconds, nanos), nil
}
