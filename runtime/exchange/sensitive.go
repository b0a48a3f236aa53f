package exchange

import (
	"path"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/secret"
)

// These are patterns for [path.Match], in lower case and separated by spaces.
const (
	systemDirs = "etc proc sys boot"
	// hermesFiles are what Hermes keeps in its home, which may have any name.
	hermesFiles = "config.yaml config.yaml.* state.db* soul.md memory.md user.md"
	// hermesOutputDirs are the places in Hermes's home where its tools leave what they make.
	hermesOutputDirs = "cache *_cache *screenshots images audio videos documents output outputs workspace sandboxes tmp"
)

// isSensitive reports whether a path plainly names a secret, a file of the system or Hermes's own
// configuration. It goes by the name alone, since the file is on a machine that we may not see.
func isSensitive(name string) bool {
	name = path.Clean(strings.ToLower(strings.ReplaceAll(name, `\`, "/")))
	elements := strings.FieldsFunc(name, isSeparator)
	if len(elements) == 0 {
		return true
	}
	dirs, file := elements[:len(elements)-1], elements[len(elements)-1]
	// A path that climbs may reach the top, and on macOS /etc is also /private/etc.
	fromTop := slices.DeleteFunc(slices.Clone(elements), func(e string) bool { return e == ".." || e == "private" })
	if len(fromTop) > 1 && (name[0] == '/' || elements[0] == "..") {
		if secret.MatchesName(systemDirs, fromTop[0]) || fromTop[0] == "dev" && fromTop[1] != "shm" {
			return true
		}
	}
	has := func(dirs []string, patterns string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return secret.MatchesName(patterns, dir) })
	}
	home := slices.Index(dirs, ".hermes")
	isOutput := home < 0 || has(dirs[home:], hermesOutputDirs) || isDocument(file) && !hasExtension(file, archiveExtensions)
	return secret.IsFile(name) || secret.MatchesName(hermesFiles, file) || !isOutput
}
