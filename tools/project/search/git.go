package search

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/textutil"
)

const (
	// maxSmallFile keeps a huge file with the name of an ignore or configuration file out of memory.
	maxSmallFile = 8 << 20
	// maxIncludeDepth ends a cycle of configuration files. Git has the same limit.
	maxIncludeDepth = 10

	byteOrderMark = "\ufeff"
)

// readSmallFile returns the text of a regular file, or "". With os.Lstat as stat, it follows no link.
func readSmallFile(path string, stat func(string) (fs.FileInfo, error)) string {
	if info, err := stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > maxSmallFile {
		return ""
	}
	data, _ := os.ReadFile(path)
	return strings.TrimPrefix(string(data), byteOrderMark)
}

// gitDirectory returns where git keeps its files for the working tree whose top is dir, or "" if dir is no such top.
func gitDirectory(dir string) string {
	path := filepath.Join(dir, ".git")
	if target, ok := strings.CutPrefix(readSmallFile(path, os.Lstat), "gitdir: "); ok {
		path = resolve(dir, strings.TrimSpace(target))
	}
	if _, err := os.Lstat(filepath.Join(path, "HEAD")); err != nil {
		return ""
	}
	return path
}

// commonDirectory returns the directory that all the worktrees of a repository share.
func commonDirectory(gitDir string) string {
	return resolve(gitDir, strings.TrimSpace(readSmallFile(filepath.Join(gitDir, "commondir"), os.Stat)))
}

// resolve makes absolute a path that is relative to dir or starts with ~/.
func resolve(dir, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(home(), rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// home prefers HOME on Windows too, as git does.
func home() string {
	dir, _ := os.UserHomeDir()
	return cmp.Or(os.Getenv("HOME"), dir)
}

// gitConfig holds the settings that change what git ignores. They are read without running git,
// which may not be installed, and takes longer to start than a whole tool call may.
type gitConfig struct {
	top, gitDir  string
	excludesFile string
	ignoreCase   bool
}

func readGitConfig(top, gitDir string) gitConfig {
	userDir := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home(), ".config")), "git")
	c := gitConfig{top: top, gitDir: gitDir, excludesFile: filepath.Join(userDir, "ignore")}
	// Without a repository, assume what git init would find on the system's usual disks.
	c.ignoreCase = gitDir == "" && (runtime.GOOS == "darwin" || runtime.GOOS == "windows")
	if !isTrue(os.Getenv("GIT_CONFIG_NOSYSTEM")) {
		c.read(cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig"), 0)
	}
	if path, ok := os.LookupEnv("GIT_CONFIG_GLOBAL"); ok {
		c.read(path, 0)
	} else {
		c.read(filepath.Join(userDir, "config"), 0)
		c.read(filepath.Join(home(), ".gitconfig"), 0)
	}
	if gitDir != "" {
		c.read(filepath.Join(commonDirectory(gitDir), "config"), 0)
		c.read(filepath.Join(gitDir, "config.worktree"), 0)
	}
	return c
}

// configToken matches a comment, a section's heading (its name and subsection) or a setting (its key, = and value).
// The parser that go-git uses is no substitute: it stops at lines that git accepts, and the later settings are lost.
var configToken = textutil.Pattern(`[#;].*|\[([\w.-]+)(?:\s+"(` + quoted + `)")?\]|([\w-]+)[ \t]*(?:(=)((?:[^"\\\n#;]|\\(?s:.)|"` + quoted + `")*))?`)

// quoted matches what stands between two quotation marks.
const quoted = `(?:[^"\\\n]|\\(?s:.))*`

// read applies the settings of one file.
func (c *gitConfig) read(path string, depth int) {
	if depth > maxIncludeDepth {
		return
	}
	text := strings.ReplaceAll(readSmallFile(path, os.Stat), "\r\n", "\n")
	unquote := strings.NewReplacer(`\\`, `\`, `\"`, `"`, "\\\n", "", `"`, "").Replace
	dir := filepath.Dir(path)
	var section, subsection string
	for _, token := range configToken().FindAllStringSubmatch(text, -1) {
		if token[1] != "" {
			section, subsection = token[1], token[2]
		}
		key, hasValue, value := token[3], token[4] != "", strings.TrimSpace(token[5])
		switch name := strings.ToLower(section + "." + key); {
		case name == "core.excludesfile":
			c.excludesFile = resolve(c.top, unquote(value))
		case name == "core.ignorecase":
			c.ignoreCase = !hasValue || isTrue(unquote(value))
		case name == "include.path", name == "includeif.path" && c.holds(unquote(subsection), dir):
			c.read(resolve(dir, unquote(value)), depth+1)
		}
	}
}

// holds tests the condition of an includeIf section in a file in dir. Only conditions on gitdir can hold.
func (c *gitConfig) holds(condition, dir string) bool {
	kind, glob, _ := strings.Cut(condition, ":")
	if c.gitDir == "" || kind != "gitdir" && kind != "gitdir/i" {
		return false
	}
	if strings.HasSuffix(glob, "/") {
		glob += "**"
	}
	if strings.HasPrefix(glob, "~/") || strings.HasPrefix(glob, "./") {
		glob = resolve(dir, glob)
	} else if !filepath.IsAbs(glob) {
		glob = "**/" + glob
	}
	rules := ignoreRules{foldCase: kind == "gitdir/i"}
	w := parseWildcard(rules.normalise(filepath.ToSlash(glob)))
	return w.matches(strings.TrimPrefix(rules.normalise(filepath.ToSlash(c.gitDir)), "/"), "", true)
}

func isTrue(value string) bool {
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(value))
}
