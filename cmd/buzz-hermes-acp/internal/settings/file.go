package settings

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/joho/godotenv"

	"buzz-hermes-acp/runtime/textutil"
)

// maxFile is far more than any settings, key or secret file needs.
const maxFile = 1 << 20

// ErrTooLarge means that a file is over maxFile.
var ErrTooLarge = errors.New("the file is larger than 1 MiB")

// Values are variables and their text.
type Values map[Name]string

// defaultFile returns where the settings are saved, or "" for a user with no home directory.
func defaultFile() string {
	dir, err := os.UserConfigDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, Program, "env")
}

// ReadText reads a small text file with [textutil.Decode], and gives it plain line feeds.
// Like that function, it returns the text together with [textutil.ErrEncoding].
func ReadText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return ReadOpenText(file)
}

// ReadOpenText is [ReadText] for a file that is open.
func ReadOpenText(file *os.File) (string, error) {
	path := file.Name()
	data, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxFile {
		return "", fmt.Errorf("%s: %w", path, ErrTooLarge)
	}
	text, err := textutil.Decode(data)
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), err
}

// comment finds the first # that follows an unquoted value or none. The parser would take the
// last, and would take a comment after an empty value for the value.
var comment = textutil.Pattern(`^([^=#"'\n]*=(?:[ \t]*[^\s"'].*?)??)[ \t]+#.*`)

// parse reads one entry. Values are literal: a key with $ in it and a Windows path, even one that
// ends in a backslash, must survive, so both characters are hidden from the parser.
func parse(text string) (Values, error) {
	hide := strings.NewReplacer("$", "\uE000", "\\\"\n", "\uE001\"\n", `\"`, `\"`, `\`, "\uE001")
	restore := strings.NewReplacer("\uE000", "$", "\uE001", `\`)
	parsed, err := godotenv.Unmarshal(hide.Replace(comment().ReplaceAllString(text, "$1")))
	values := Values{}
	for name, value := range parsed {
		if name == "" || strings.ContainsAny(name, " \t") {
			err = errors.New("not a name")
		}
		values[Name(name)] = restore.Replace(value)
	}
	return values, err
}

// entry is one assignment, comment or blank line of a settings file, as it was written.
type entry struct {
	text   string
	values Values
}

// readEntries never repeats a line in its errors, since the line may hold a secret.
func readEntries(path string) ([]entry, error) {
	text, err := ReadText(path)
	undecoded := errors.Is(err, textutil.ErrEncoding) // which does no harm in a comment
	if err != nil && !undecoded {
		return nil, err
	}
	entries, err := split(text)
	if err != nil {
		return nil, fmt.Errorf("%s, %w", path, err)
	}
	line := 1
	for _, e := range entries {
		if undecoded && strings.ContainsRune(fmt.Sprint(e.values), utf8.RuneError) {
			return nil, fmt.Errorf("%s, line %d: the value %w", path, line, textutil.ErrEncoding)
		}
		line += strings.Count(e.text, "\n")
	}
	return entries, nil
}

// Assignments returns the variables of another program's .env in their order, and skips any line that it cannot read.
func Assignments(text string) iter.Seq2[Name, string] {
	return func(yield func(Name, string) bool) {
		for rest := strings.TrimSuffix(text, "\n") + "\n"; rest != ""; _, rest, _ = strings.Cut(rest, "\n") {
			entries, _ := split(rest)
			for _, e := range entries {
				rest = rest[len(e.text):]
				for name, value := range e.values {
					if !yield(name, value) {
						return
					}
				}
			}
		}
	}
}

// split returns the entries before the first error.
func split(text string) ([]entry, error) {
	var entries []entry
	pending, line, start := "", 0, 1
	for next := range strings.Lines(text) {
		line++
		pending += strings.TrimSuffix(next, "\n") + "\n"
		if values, err := parse(pending); err == nil {
			entries, pending, start = append(entries, entry{pending, values}), "", line+1
		} else if !strings.Contains(err.Error(), "unterminated") || line-start > maxValueLines {
			break
		}
	}
	if pending != "" {
		return entries, fmt.Errorf("line %d: expected NAME=value, with any quote closed", start)
	}
	return entries, nil
}

// maxValueLines bounds a quoted value that spans lines, such as an instruction.
const maxValueLines = 500

// ReadFile returns the variables of a settings file.
func ReadFile(path string) (Values, error) {
	entries, err := readEntries(path)
	return valuesOf(entries), err
}

func valuesOf(entries []entry) Values {
	values := Values{}
	for _, e := range entries {
		maps.Copy(values, e.values)
	}
	return values
}

// Save writes values into a settings file that only its owner can read. Every other line is kept,
// and the file is replaced in one step.
func Save(path string, values Values) error {
	entries, err := readEntries(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var text strings.Builder
	left := maps.Clone(values)
	for _, e := range entries {
		for name, old := range e.values {
			if value, changed := values[name]; changed && value != old {
				e.text = Assignment(name, value)
			}
			delete(left, name)
		}
		text.WriteString(e.text)
	}
	for _, name := range slices.Sorted(maps.Keys(left)) {
		text.WriteString(Assignment(name, left[name]))
	}
	entries, _ = split(text.String()) // what cannot be read back is missing below
	written := valuesOf(entries)
	for name, value := range values {
		if written[name] != value {
			return fmt.Errorf("the value of %s cannot be written to a settings file; set it in the environment", name)
		}
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return writePrivate(path, text.String(), os.Rename)
}

// Assignment returns the line of a settings file, or of a .env, that sets a variable.
func Assignment(name Name, value string) string {
	switch {
	case !strings.ContainsAny(value, " \t\n#$'\"\\`&;|<>()*?"):
		return fmt.Sprintf("%s=%s\n", name, value)
	case !strings.Contains(value, "'"):
		return fmt.Sprintf("%s='%s'\n", name, value)
	default:
		return fmt.Sprintf("%s=\"%s\"\n", name, strings.ReplaceAll(value, `"`, `\"`))
	}
}

// writePrivate writes text to a temporary file that only its owner can read, and then calls place
// to rename or link that file to path.
func writePrivate(path, text string, place func(from, to string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(text)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return place(file.Name(), path)
}
