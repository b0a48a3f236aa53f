package localhermes

import (
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"buzz-hermes-acp/runtime/textutil"
)

const (
	// maxConfig is many times the largest config.yaml that Hermes ships.
	maxConfig = 4 << 20
	// maxMerges is how deep "<<" keys are followed, since an alias may lead back to itself.
	maxMerges = 4
)

// readYAML returns a file's top node, or nil if the file is empty. It fails where Hermes's parser does.
// The nodes are not decoded into a struct, because that refuses a repeated key, and Hermes takes the last.
func (h home) readYAML(path string) (*yaml.Node, error) {
	file, err := h.open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxConfig+1))
	if err != nil {
		return nil, err
	}
	return parseYAML(data)
}

func parseYAML(data []byte) (*yaml.Node, error) {
	if len(data) > maxConfig {
		return nil, errors.New("it is larger than 4 MiB")
	}
	if err := textutil.CheckUTF8(data); err != nil { // Hermes ignores a file in any other encoding
		return nil, err
	}
	var document yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(string(data)))
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if err := decoder.Decode(new(yaml.Node)); !errors.Is(err, io.EOF) {
		return nil, errors.New("it has more than one YAML document")
	}
	return document.Content[0], checkTags(&document)
}

// checkTags refuses tags such as !include and !!python/object, as Hermes does.
func checkTags(node *yaml.Node) error {
	if node.Style&yaml.TaggedStyle != 0 && (!strings.HasPrefix(node.Tag, "!!") || strings.Contains(node.Tag, "/")) {
		return errors.New("it has the YAML tag " + node.Tag)
	}
	for _, child := range node.Content {
		if err := checkTags(child); err != nil {
			return err
		}
	}
	return nil
}

// lookup follows keys separated by dots, and returns nil if one is missing.
func lookup(node *yaml.Node, path string) *yaml.Node {
	for key := range strings.SplitSeq(path, ".") {
		node = member(node, key, maxMerges)
	}
	return resolve(node)
}

func member(mapping *yaml.Node, key string, merges int) *yaml.Node {
	mapping = resolve(mapping)
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	var merged []*yaml.Node
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		switch name, value := mapping.Content[i], mapping.Content[i+1]; {
		case name.Value == key:
			return value
		case name.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case name.Tag == "!!merge":
			merged = append(merged, value)
		}
	}
	if merges == 0 {
		return nil
	}
	for _, source := range merged {
		if value := member(source, key, merges-1); value != nil {
			return value
		}
	}
	return nil
}

func resolve(node *yaml.Node) *yaml.Node {
	if node != nil && node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// isFalse reports whether YAML 1.1, which Hermes reads, takes a node for the boolean false.
func isFalse(node *yaml.Node) bool {
	switch node.Value {
	case "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return node.Style == 0
	}
	return false
}
