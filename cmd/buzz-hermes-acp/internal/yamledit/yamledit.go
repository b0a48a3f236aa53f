// Package yamledit sets one value in a YAML text, and keeps the rest byte for byte. Writing the parsed
// nodes out again would lose blank lines, indentation and line ends.
package yamledit

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ErrLayout means that the value could not be set without changing what something else in the text means.
var ErrLayout = errors.New("the file is laid out in an unusual way; set it by hand")

// Set returns text with a value at a path of keys, which are separated by dots. The value is YAML on one
// line. Of a key that is repeated, the last counts.
func Set(text, path, value string) (string, error) {
	if strings.Contains(text, "\r") && !strings.Contains(text, "\n") {
		edited, err := Set(strings.ReplaceAll(text, "\r", "\n"), path, value)
		return strings.ReplaceAll(edited, "\n", "\r"), err
	}
	rest, marked := strings.CutPrefix(text, "\ufeff")
	if marked {
		edited, err := Set(rest, path, value)
		return "\ufeff" + edited, err
	}
	before, err := parse(text)
	if err != nil {
		return "", err
	}
	wanted, err := parse(value)
	if err != nil {
		return "", err
	}
	d := document{text: text, lines: strings.SplitAfter(text, "\n"), newline: "\n"}
	if strings.Contains(text, "\r\n") {
		d.newline = "\r\n"
	}
	keys := strings.Split(path, ".")
	edited := d.set(before, keys, value, wanted)
	if after, err := parse(edited); err != nil || !differsOnlyAt(before, after, keys, wanted) {
		return "", ErrLayout
	}
	return edited, nil
}

// parse returns a text's top node, or nil if it has none.
func parse(text string) (*yaml.Node, error) {
	var top yaml.Node
	if err := yaml.Unmarshal([]byte(text), &top); err != nil || len(top.Content) == 0 || isEmpty(top.Content[0]) {
		return nil, err
	}
	return top.Content[0], nil
}

func isEmpty(node *yaml.Node) bool { return node.Tag == "!!null" && node.Value == "" }

func isFlow(node *yaml.Node) bool { return node.Style&yaml.FlowStyle != 0 }

// document is a text that is being edited. Each of its methods that edits returns the whole new text.
type document struct {
	text    string
	lines   []string // with their ends
	newline string
}

func (d document) set(top *yaml.Node, keys []string, value string, wanted *yaml.Node) string {
	if top == nil || top.Kind != yaml.MappingNode {
		return d.appendBlock(keys, value)
	}
	for mapping := top; ; {
		key, old := entry(mapping, keys[0])
		switch {
		case key == nil && mapping == top && d.canAppend(top):
			return d.appendBlock(keys, value)
		case key == nil:
			return d.addEntry(mapping, keys, value)
		case len(keys) == 1 && old.Kind == yaml.SequenceNode && !isFlow(old) && wanted.Kind == yaml.SequenceNode && len(wanted.Content) > 0:
			return d.setItems(old, wanted)
		case len(keys) == 1:
			return d.replace(key, old, value)
		case old.Kind == yaml.AliasNode:
			return d.replace(key, old, "{<<: *"+old.Value+", "+flow(keys[1:], value)+"}")
		case isEmpty(old) && !isFlow(mapping):
			return d.insert(key.Line, d.block(key.Column+1, keys[1:], value))
		case old.Kind != yaml.MappingNode:
			return d.replace(key, old, "{"+flow(keys[1:], value)+"}")
		}
		mapping, keys = old, keys[1:]
	}
}

// canAppend reports whether an entry can follow the last one. The line end before it would become part of a block of text.
func (d document) canAppend(top *yaml.Node) bool {
	last := top
	for len(last.Content) > 0 {
		last = last.Content[len(last.Content)-1]
	}
	endsInText := last.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 && !strings.HasSuffix(d.text, "\n")
	return !isFlow(top) && top.Column == 1 && !endsInText
}

// entry returns the nodes of a mapping's key and of its value, or nil.
func entry(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		if pair[0].Value == name {
			key, value = pair[0], pair[1]
		}
	}
	return key, value
}

// flow writes an entry with nested keys on one line.
func flow(keys []string, value string) string {
	return strings.Join(keys, ": {") + ": " + value + strings.Repeat("}", len(keys)-1)
}

// block writes an entry with nested keys, one to a line.
func (d document) block(indent int, keys []string, value string) string {
	lines := make([]string, len(keys))
	for i, key := range keys {
		lines[i] = strings.Repeat(" ", indent+2*i) + key + ":"
	}
	return strings.Join(lines, d.newline) + " " + value + d.newline
}

// insert adds whole lines after the first n.
func (d document) insert(n int, lines string) string {
	head := strings.Join(d.lines[:n], "")
	if head != "" && !strings.HasSuffix(head, "\n") {
		head += d.newline
	}
	return head + lines + strings.Join(d.lines[n:], "")
}

// appendBlock adds an entry at the end of the document, which a line of three dots may mark.
func (d document) appendBlock(keys []string, value string) string {
	end := slices.IndexFunc(d.lines, func(line string) bool { return strings.TrimRight(line, " \r\n") == "..." })
	if end < 0 {
		end = len(d.lines)
	}
	return d.insert(end, d.block(0, keys, value))
}

// addEntry makes an entry the first of a mapping.
func (d document) addEntry(mapping *yaml.Node, keys []string, value string) string {
	if isFlow(mapping) {
		at, added := d.offset(mapping), flow(keys, value)
		at += strings.Index(d.text[at:], "{") + 1
		if len(mapping.Content) > 0 {
			added += ", "
		}
		return d.text[:at] + added + d.text[at:]
	}
	first := mapping.Content[0]
	above := min(first.Line, len(d.lines)) - 1
	for above > 0 && isComment(d.lines[above-1]) { // these belong to the entry that was first
		above--
	}
	return d.insert(above, d.block(first.Column-1, keys, value))
}

func isComment(line string) bool { return strings.HasPrefix(strings.TrimSpace(line), "#") }

// setItems makes a list of names, which has one to a line, hold the wanted ones. The lines of those that stay are kept.
func (d document) setItems(list, wanted *yaml.Node) string {
	has := func(list, item *yaml.Node) bool {
		return slices.ContainsFunc(list.Content, func(other *yaml.Node) bool { return other.Value == item.Value })
	}
	var added strings.Builder
	last := min(list.Content[len(list.Content)-1].Line, len(d.lines))
	indent, _, _ := strings.Cut(d.lines[last-1], "-")
	for _, item := range wanted.Content {
		if !has(list, item) {
			text, _ := yaml.Marshal(item) // a scalar always encodes
			added.WriteString(indent + "- " + strings.TrimSpace(string(text)) + d.newline)
		}
	}
	for _, item := range list.Content {
		if !has(wanted, item) {
			d.lines[min(item.Line, len(d.lines))-1] = ""
		}
	}
	return d.insert(last, added.String())
}

// replace puts a value in the place of an entry's old one.
func (d document) replace(key, old *yaml.Node, value string) string {
	start := d.offset(old)
	switch {
	case isEmpty(old):
		return d.afterColon(key, value)
	case old.Kind == yaml.AliasNode:
		return d.text[:start] + value + strings.TrimPrefix(d.text[start:], "*"+old.Value)
	case isFlow(old), old.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		return d.text[:start] + value + afterClosing(d.text[start:])
	case old.Kind == yaml.ScalarNode && old.Style == 0 && strings.HasPrefix(d.text[start:], old.Value):
		return d.text[:start] + value + d.text[start+len(old.Value):]
	}
	// The value is the lines that are indented further than its key. Comments among them stay.
	for i := key.Line; i < len(d.lines); i++ {
		line := d.lines[i]
		if strings.TrimSpace(line) == "" || isComment(line) && old.Kind != yaml.ScalarNode {
			continue
		} else if len(line)-len(strings.TrimLeft(line, " ")) < key.Column {
			break
		}
		d.lines[i] = ""
	}
	if old.Kind == yaml.ScalarNode && old.Line == key.Line {
		d.lines[key.Line-1] = strings.TrimRight(d.text[d.lineStart(key):start], " ") + d.newline
	}
	d.text = strings.Join(d.lines, "")
	return d.afterColon(key, value)
}

func (d document) afterColon(key *yaml.Node, value string) string {
	at := d.offset(key)
	at += strings.Index(d.text[at:], ":") + 1
	return d.text[:at] + " " + value + d.text[at:]
}

// afterClosing returns what follows the quoted or bracketed value with which a text begins.
func afterClosing(text string) string {
	for i := 1; i < len(text); i++ {
		if !strings.ContainsRune(`"']}`, rune(text[i])) || strings.HasPrefix(text[i:], "''") && text[0] == '\'' {
			continue
		}
		if _, err := parse(text[:i+1]); err == nil {
			return text[i+1:]
		}
	}
	return text
}

func (d document) lineStart(node *yaml.Node) (at int) {
	for _, line := range d.lines[:min(node.Line, len(d.lines))-1] {
		at += len(line)
	}
	return at
}

// offset returns where in the text a node begins. The parser counts characters.
func (d document) offset(node *yaml.Node) int {
	line := []rune(d.lines[min(node.Line, len(d.lines))-1])
	return d.lineStart(node) + len(string(line[:min(node.Column-1, len(line))]))
}
