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
	for _, layout := range []string{time.DateOnly, time.DateTime, time.RFC3339, "2006-01-02 15:04", "2006-01-02T15:04", "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00"} {
		if t, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return t, nil
		}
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

// unit returns zero for an unknown word.
func unit(word string) time.Duration {
	switch word {
	case "ms":
		return time.Millisecond
	case "s", "sec", "second", "seconds":
		return time.Second
	case "m", "min", "minute", "minutes":
		return time.Minute
	case "h", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return 7 * day
	case "mo", "month", "months":
		return 30 * day
	}
	return 0
}
