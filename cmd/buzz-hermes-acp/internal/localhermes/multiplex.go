package localhermes

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"buzz-hermes-acp/runtime/textutil"
)

const (
	multiplexVariable = "GATEWAY_MULTIPLEX_PROFILES"
	multiplexKey      = "multiplex_profiles"
	multiplexOn       = multiplexKey + ": true"
)

// scalarEntry matches a key and its value, if that is on the same line.
var scalarEntry = textutil.Pattern(`^\S+?[ \t]*:([ \t]+("[^"]*"|'[^']*'|[^\s,}#]+))?`)

// withMultiplexing returns a config.yaml in which multiplexing is on. It edits the text, since writing the nodes
// out again would lose blank lines and layout, and then checks that the result means what it should.
func withMultiplexing(text string) (string, error) {
	top, err := parseYAML([]byte(text))
	if err != nil {
		return "", err
	}
	newline := "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	}
	gateway := lookup(top, "gateway")
	switch key := cmp.Or(keyOf(top, multiplexKey), keyOf(gateway, multiplexKey)); { // the first wins in Hermes
	case key != nil:
		at := offsetOf(text, key)
		text = text[:at] + scalarEntry().ReplaceAllLiteralString(text[at:], multiplexOn)
	case gateway != nil && gateway.Kind == yaml.MappingNode:
		text = addEntry(text, gateway, newline)
	case top != nil && top.Kind == yaml.MappingNode && (gateway != nil || top.Style == yaml.FlowStyle):
		text = addEntry(text, top, newline)
	default:
		text = endLine(text) + "gateway:" + newline + "  " + multiplexOn + newline
	}
	edited, err := parseYAML([]byte(text))
	if err != nil || !(&Config{layers: []*yaml.Node{edited}}).multiplexes() {
		return "", errors.New("the file is laid out in an unusual way; set it by hand")
	}
	return text, nil
}

// addEntry makes multiplexing the first entry of a mapping.
func addEntry(text string, mapping *yaml.Node, newline string) string {
	at := offsetOf(text, mapping)
	if mapping.Style == yaml.FlowStyle {
		at += strings.Index(text[at:], "{") + 1
		return text[:at] + multiplexOn + ", " + text[at:]
	}
	// It goes above the comments that belong to the first entry.
	first, lines := mapping.Content[0], strings.SplitAfter(text, "\n")
	line := min(first.Line, len(lines)) - 1
	for line > 0 && strings.HasPrefix(strings.TrimSpace(lines[line-1]), "#") {
		line--
	}
	return strings.Join(slices.Insert(lines, line, strings.Repeat(" ", first.Column-1)+multiplexOn+newline), "")
}

// keyOf returns the node of a mapping's key, the last if it is repeated, or nil.
func keyOf(mapping *yaml.Node, key string) (found *yaml.Node) {
	for i := 0; mapping != nil && mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			found = mapping.Content[i]
		}
	}
	return found
}

// offsetOf returns where in the text a node begins. The parser counts characters, and skips a byte order mark.
func offsetOf(text string, node *yaml.Node) int {
	rest := strings.TrimPrefix(text, "\ufeff")
	for range node.Line - 1 {
		_, rest, _ = strings.Cut(rest, "\n")
	}
	line := []rune(rest)
	return len(text) - len(rest) + len(string(line[:min(node.Column-1, len(line))]))
}
