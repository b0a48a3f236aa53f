package skills

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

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
	flaw string // what is wrong with the frontmatter, if anything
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
	data, err := io.ReadAll(io.LimitReader(file, 4*(maxContent+utf8.UTFMax))) // a line feed takes four bytes as CRLF in UTF-16
	if err != nil {
		return "", false, err
	}
	text, err = textutil.Decode(data)
	text, rest := textutil.Cut(strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n"), maxContent)
	if err != nil && (rest == "" || strings.ContainsRune(text, utf8.RuneError)) { // the limit itself may have cut a character
		return "", false, err
	}
	return text, rest != "", nil
}

// parse accepts every file that Hermes does. Like Hermes, it reads frontmatter that is not valid YAML
// one key at a time, since `description: Use when: …` is a common mistake.
func parse(text string) document {
	first, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
	if !isDelimiter(first) {
		return document{body: text}
	}
	end := 0
	for line := range strings.Lines(rest) {
		if isDelimiter(line) {
			doc := parseFrontmatter(rest[:end])
			doc.body = rest[end+len(line):]
			return doc
		}
		end += len(line)
	}
	return document{body: rest, flaw: "its frontmatter has no closing --- line"}
}

func parseFrontmatter(text string) (doc document) {
	// The blank line replaces the opening ---, so that errors give the file's line numbers.
	err := yaml.Unmarshal([]byte("\n"+text), &doc)
	if err == nil {
		return doc
	}
	doc = document{flaw: "its frontmatter is not valid YAML (" + textutil.OneLine(err.Error(), noLimit) + ")"}
	var entries [][]byte // each key with the lines that continue it
	for line := range strings.Lines(text) {
		if strings.IndexAny(line, " \t-#\n") != 0 || entries == nil {
			entries = append(entries, nil)
		}
		entries[len(entries)-1] = append(entries[len(entries)-1], line...)
	}
	for _, entry := range entries {
		if yaml.Unmarshal(entry, &doc) == nil {
			continue
		}
		switch key, value, _ := strings.Cut(string(entry), ":"); strings.TrimSpace(key) {
		case "name":
			doc.Name = value
		case "description":
			doc.Description = value
		}
	}
	return doc
}

func isDelimiter(line string) bool { return strings.TrimRight(line, " \t\n") == "---" }

// skill fills in what the frontmatter lacks, and lists how it violates the specification.
func (d document) skill(slug string) (s Skill, violations []string) {
	s = Skill{Slug: slug, Name: textutil.OneLine(d.Name, noLimit), Description: textutil.OneLine(d.Description, noLimit)}
	if d.flaw != "" {
		violations = append(violations, d.flaw)
	}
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
