package search

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/gcfg"
)

const (
	// maxSmallFile keeps a huge file with the name of an ignore or configuration file out of memory.
	maxSmallFile = 8 << 20
	// maxIncludeDepth ends a cycle of configuration files. Git has the same limit.
	maxIncludeDepth = 10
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

// read applies the settings of one file, as far as it can be parsed.
func (c *gitConfig) read(path string, depth int) {
	text := readSmallFile(path, os.Stat)
	if text == "" || depth > maxIncludeDepth {
		return
	}
	dir := filepath.Dir(path)
	_ = gcfg.ReadWithCallback(strings.NewReader(text), func(section, condition, key, value string, blank bool) error {
		switch name := strings.ToLower(section + "." + key); {
		case name == "core.excludesfile":
			c.excludesFile = resolve(c.top, value)
		case name == "core.ignorecase":
			c.ignoreCase = blank || isTrue(value)
		case name == "include.path", name == "includeif.path" && c.holds(condition, dir):
			c.read(resolve(dir, value), depth+1)
		}
		return nil
	})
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
