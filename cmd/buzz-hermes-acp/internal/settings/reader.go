package settings

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"buzz-hermes-acp/runtime/nostr"
)

// Problems is everything that is wrong with the settings, one line each.
type Problems []string

func (p Problems) Error() string { return "config: " + strings.Join(p, "\nconfig: ") }

// reader turns variables into typed values, and collects what is wrong with them.
type reader struct {
	layers   []Values // the first that sets a variable wins
	problems Problems
}

func (r *reader) fail(name Name, format string, args ...any) {
	r.problems = append(r.problems, fmt.Sprintf("%s: %s", name, fmt.Sprintf(format, args...)))
}

func (r *reader) err() error {
	if len(r.problems) == 0 {
		return nil
	}
	return r.problems
}

// clean removes the spaces and quotes that come with a pasted value.
func clean(value string) string {
	value = strings.TrimSpace(value)
	for _, quotes := range [][2]string{{`"`, `"`}, {"'", "'"}, {"“", "”"}, {"‘", "’"}} {
		if inner, ok := strings.CutPrefix(value, quotes[0]); ok && strings.HasSuffix(inner, quotes[1]) && strings.Count(inner, quotes[1]) == 1 {
			return strings.TrimSpace(strings.TrimSuffix(inner, quotes[1]))
		}
	}
	return value
}

// given returns a variable's text, or "" if no layer sets it. Empty counts as unset.
func (r *reader) given(name Name) string {
	for _, layer := range r.layers {
		if value := clean(layer[name]); value != "" {
			return value
		}
	}
	return ""
}

func (r *reader) text(name Name) string { return cmp.Or(r.given(name), variable(name).Default) }

func (r *reader) secret(name Name) string {
	for _, layer := range r.layers {
		value, path := clean(layer[name]), clean(layer[name+"_FILE"])
		if value != "" && path != "" {
			r.fail(name, "is set together with %s_FILE; keep one", name)
		} else if path != "" {
			text, err := ReadText(expand(path))
			if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
				err = pathErr.Err // the path may be the secret itself, given to the wrong form
			}
			value = clean(text)
			if err != nil {
				r.fail(name+"_FILE", "cannot read the file that it names: %v", err)
			} else if value == "" {
				r.fail(name+"_FILE", "%s is empty", path)
			}
		}
		if strings.ContainsFunc(value, unicode.IsControl) {
			r.fail(name, "holds a line break or another control character")
		}
		if value != "" || path != "" {
			return value
		}
	}
	return ""
}

func (r *reader) flag(name Name) bool {
	switch value := strings.ToLower(r.text(name)); value {
	case "true", "1", "yes", "on":
		return true
	case "false", "0", "no", "off":
	default:
		r.fail(name, "expected true or false, got %q", value)
	}
	return false
}

func (r *reader) oneOf(name Name, choices ...string) string {
	value := strings.ReplaceAll(strings.ToLower(r.text(name)), "_", "-")
	if !slices.Contains(choices, value) {
		last := len(choices) - 1
		r.fail(name, "expected %s or %s, got %q", strings.Join(choices[:last], ", "), choices[last], r.text(name))
	}
	return value
}

func (r *reader) number(name Name, least int) int {
	n, err := strconv.Atoi(r.text(name))
	if err != nil {
		r.fail(name, "expected a whole number, got %q", r.text(name))
	} else if n < least {
		r.fail(name, "expected at least %d, got %d", least, n)
	}
	return n
}

func (r *reader) duration(name Name) time.Duration {
	value := strings.ToLower(strings.ReplaceAll(r.text(name), " ", ""))
	if _, err := strconv.ParseFloat(value, 64); err == nil {
		value += "s"
	}
	d, err := time.ParseDuration(value)
	if err != nil || d < time.Millisecond || d > math.MaxInt64/16 {
		r.fail(name, "expected a duration above zero, such as 30s or 30, got %q", r.text(name))
	}
	return d
}

// durationOrZero also accepts "0", with or without a unit.
func (r *reader) durationOrZero(name Name) time.Duration {
	if d, err := time.ParseDuration(r.text(name)); err == nil && d == 0 {
		return 0
	}
	return r.duration(name)
}

// path is absolute, so that it means the same in every message.
func (r *reader) path(name Name) string {
	if r.text(name) == "" {
		return ""
	}
	if strings.HasPrefix(r.text(name), "$") { // it would be a directory of that name, wherever the command is run
		r.fail(name, "%q begins with a variable, which is not expanded; write the path out, or begin it with ~/", r.text(name))
		return ""
	}
	path, err := filepath.Abs(expand(r.text(name)))
	if err != nil {
		r.fail(name, "%v", err)
	}
	return path
}

func (r *reader) directory(name Name) string {
	path := r.path(name)
	if info, err := os.Stat(path); path != "" && (err != nil || !info.IsDir()) {
		r.fail(name, "%s is not a directory that can be read", path)
	}
	return path
}

func expand(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") || strings.HasPrefix(path, `~\`) {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, path[1:])
		}
	}
	return path
}

func (r *reader) keys(name Name) []nostr.PubKey {
	var keys []nostr.PubKey
	words := strings.FieldsFunc(r.text(name), func(c rune) bool { return c == ',' || c == ';' || unicode.IsSpace(c) })
	for i, word := range words {
		if key, err := nostr.ParsePubKey(word); err != nil && len(words) == 1 {
			r.fail(name, "%v", err)
		} else if err != nil {
			r.fail(name, "key %d: %v", i+1, err)
		} else if !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}
