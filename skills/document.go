package skills

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"buzz-hermes-acp/runtime/textutil"
)

const (
	// maxContent keeps one skill from filling a model's context.
	maxContent = 100_000
	// The specification's limits, in characters.
	maxName        = 64
	maxDescription = 1024
)

// document is a parsed SKILL.md.
type document struct {
	Name        string    `yaml:"name"`
	Description string    `yaml:"description"`
	Platforms   platforms `yaml:"platforms"`

	body string
}

// readText returns up to maxContent bytes of a regular file, as UTF-8 with plain line feeds.
func readText(files fs.FS, name string) (text string, truncated bool, err error) {
	if info, err := fs.Stat(files, name); err != nil {
		return "", false, err
	} else if !info.Mode().IsRegular() { // opening a FIFO would block
		return "", false, errors.New("not a regular file")
	}
	file, err := files.Open(name)
	if err != nil {
		return "", false, err
	}
	defer file.Close()
	decoded := transform.NewReader(file, unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	data, err := io.ReadAll(io.LimitReader(decoded, 2*(maxContent+utf8.UTFMax))) // CRLF may halve it
	if err != nil {
		return "", false, err
	}
	text = strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), "\r", "\n")
	text, rest := textutil.Cut(text, maxContent)
	return text, rest != "", nil
}

func parse(text string) (document, error) {
	trimmed := strings.TrimSpace(text)
	if trimmed == "" || strings.Contains(text, "\x00") {
		return document{}, errors.New("the file is empty, or is not UTF-8 or UTF-16 with a byte order mark")
	}
	first, rest, _ := strings.Cut(trimmed, "\n")
	if !isDelimiter(first) {
		return document{body: text}, nil
	}
	end := 0
	for line := range strings.Lines(rest) {
		if isDelimiter(line) {
			doc := document{body: rest[end+len(line):]}
			// The blank line replaces the opening ---, so that errors give the file's line numbers.
			if err := yaml.Unmarshal([]byte("\n"+rest[:end]), &doc); err != nil {
				return document{}, fmt.Errorf("invalid frontmatter: %s", textutil.OneLine(err.Error(), noLimit))
			}
			return doc, nil
		}
		end += len(line)
	}
	return document{}, errors.New("the frontmatter has no closing --- line")
}

func isDelimiter(line string) bool { return strings.TrimRight(line, " \t\n") == "---" }

// skill fills in what the frontmatter lacks, and lists how it violates the specification.
func (d document) skill(slug string) (s Skill, violations []string) {
	s = Skill{Slug: slug, Name: textutil.OneLine(d.Name, noLimit), Description: textutil.OneLine(d.Description, noLimit)}
	switch {
	case s.Name == "":
		violations = append(violations, "it has no name")
	case !validName(s.Name):
		violations = append(violations, "its name is not up to 64 lower-case letters, digits and single hyphens")
	case s.Name != slug:
		violations = append(violations, "its name differs from its directory's")
	}
	if s.Description == "" {
		violations = append(violations, "it has no description")
		s.Description = firstTextLine(d.body)
	} else if utf8.RuneCountInString(s.Description) > maxDescription {
		violations = append(violations, "its description is cut at 1,024 characters")
	}
	s.Name, s.Description = cmp.Or(s.Name, slug), textutil.Shorten(s.Description, maxDescription)
	return s, violations
}

func validName(name string) bool {
	return len(name) <= maxName && !strings.Contains("-"+name+"-", "--") &&
		strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

func firstTextLine(body string) string {
	for line := range strings.Lines(body) {
		line = textutil.OneLine(line, noLimit)
		if line != "" && line[0] != '#' {
			return line
		}
	}
	return ""
}

// platforms is written as one name or a list. Any other value matches no platform.
type platforms []string

func (p *platforms) UnmarshalYAML(node *yaml.Node) error {
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	for _, item := range items {
		*p = append(*p, strings.ToLower(cmp.Or(item.Alias, item).Value))
	}
	return nil
}

// runsHere reports whether the skill names no platform, or this one.
func (d document) runsHere() bool {
	return len(d.Platforms) == 0 || slices.Contains(d.Platforms, runtime.GOOS) || runtime.GOOS == "darwin" && slices.Contains(d.Platforms, "macos")
}
