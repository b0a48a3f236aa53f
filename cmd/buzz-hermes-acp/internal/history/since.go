package history

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/textutil"
)

const day = 24 * time.Hour

// longestAge is beyond any record, and within what a [time.Duration] holds.
const longestAge = 36500 * day

var (
	errSince = errors.New("give an age such as 90m, 36h, 7d or 2w, a date such as 2027-01-01, or a time such as \"2027-01-01 09:00\"")
	agePart  = textutil.Pattern(`^(\d+(?:\.\d+)?) *([a-z]+) *`)
)

// ParseSince reads an age, a date or a time. One without a zone is in that of now.
func ParseSince(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if t, ok := parseTime(text, now); ok {
		return t, nil
	}
	text = strings.ToLower(text)
	if daysAgo, ok := map[string]int{"today": 0, "yesterday": 1}[text]; ok {
		return time.Date(now.Year(), now.Month(), now.Day()-daysAgo, 0, 0, 0, 0, now.Location()), nil
	}
	var age float64
	for rest := strings.TrimSuffix(text, " ago"); ; {
		part := agePart().FindStringSubmatch(rest)
		if part == nil || unit(part[2]) == 0 {
			return time.Time{}, errSince
		}
		count, _ := strconv.ParseFloat(part[1], 64) // too many digits give infinity, which is capped below
		age += count * float64(unit(part[2]))
		if rest = rest[len(part[0]):]; rest == "" {
			return now.Add(-time.Duration(min(age, float64(longestAge)))), nil
		}
	}
}

// parseTime reads a month, a date, a time of today, or a date with a time and perhaps a zone.
func parseTime(text string, now time.Time) (time.Time, bool) {
	text = strings.NewReplacer("/", "-", "T", " ").Replace(text)
	if !strings.Contains(text, "-") {
		text = now.Format(time.DateOnly) + " " + text
	}
	layouts := []string{"2006-1", "2006-1-2"}
	for _, zone := range []string{"", "Z07:00", "Z0700"} {
		layouts = append(layouts, "2006-1-2 15:04"+zone, "2006-1-2 15:04:05"+zone)
	}
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// unit returns zero for an unknown word.
func unit(word string) time.Duration {
	switch word {
	case "ms":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return 7 * day
	case "mo", "month", "months":
		return 30 * day
	case "y", "year", "years":
		return 365 * day
	}
	return 0
}
