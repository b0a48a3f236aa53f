package yamledit

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// These bound a comparison, since an alias may lead back to itself.
const (
	maxNodes = 200_000
	maxPath  = 4 << 10
)

// differsOnlyAt reports whether after has the wanted value at the keys, and means what before does everywhere else.
func differsOnlyAt(before, after *yaml.Node, keys []string, wanted *yaml.Node) bool {
	path, left := "\n"+strings.Join(keys, "\n"), maxNodes
	expected, got := map[string]string{}, map[string]string{}
	flatten(before, "", expected, &left)
	maps.DeleteFunc(expected, func(other, _ string) bool {
		return strings.HasPrefix(other+"\n", path+"\n") || strings.HasPrefix(path, other+"\n")
	})
	flatten(wanted, path, expected, &left)
	flatten(after, "", got, &left)
	return left > 0 && maps.Equal(expected, got)
}

// flatten adds each scalar and each empty collection below a node to values, under its keys with a line feed before each.
func flatten(node *yaml.Node, path string, values map[string]string, left *int) {
	switch *left--; {
	case node == nil || *left <= 0:
	case len(path) > maxPath:
		*left = 0
	case node.Kind == yaml.AliasNode:
		flatten(node.Alias, path, values, left)
	case len(node.Content) == 0:
		values[path] = node.ShortTag() + " " + node.Value
	case node.Kind == yaml.SequenceNode:
		for i, item := range node.Content {
			flatten(item, path+"\n"+strconv.Itoa(i), values, left)
		}
	default:
		for key, value := range members(node, left) {
			flatten(value, path+"\n"+key, values, left)
		}
	}
}

// members returns the entries of a mapping, with those that its "<<" keys bring in.
func members(node *yaml.Node, left *int) map[string]*yaml.Node {
	all, own := map[string]*yaml.Node{}, map[string]*yaml.Node{}
	switch *left--; {
	case *left <= 0:
	case node.Kind == yaml.AliasNode:
		return members(node.Alias, left)
	case node.Kind == yaml.SequenceNode:
		for _, source := range slices.Backward(node.Content) {
			maps.Copy(all, members(source, left))
		}
	default:
		for pair := range slices.Chunk(node.Content, 2) {
			if pair[0].Tag == "!!merge" {
				maps.Copy(all, members(pair[1], left))
			} else {
				own[pair[0].Value] = pair[1]
			}
		}
	}
	maps.Copy(all, own)
	return all
}
