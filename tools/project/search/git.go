package search

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// maxSmallFile keeps a huge file with the name of an ignore file out of memory.
	maxSmallFile = 8 << 20
	// configLifetime is how soon a change of git's settings counts. The ignore files are read for each call.
	configLifetime = 10 * time.Second
	gitTimeout     = 10 * time.Second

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

// resolve makes absolute a path that is relative to dir.
func resolve(dir, path string) string {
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

// gitConfig holds the settings that change what git ignores.
type gitConfig struct {
	excludesFile string
	ignoreCase   bool
	read         time.Time
}

// configs has a recent [gitConfig] for the top of each working tree, since starting git takes longer than the rest of a call.
var configs, _ = lru.New[string, gitConfig](64) // the size is valid

// readGitConfig asks git. If that is not installed, its defaults hold.
func readGitConfig(top string) gitConfig {
	if c, ok := configs.Get(top); ok && time.Since(c.read) < configLifetime {
		return c
	}
	c := gitConfig{
		excludesFile: filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home(), ".config")), "git", "ignore"),
		ignoreCase:   runtime.GOOS == "darwin" || runtime.GOOS == "windows", // as git init finds on their usual disks
		read:         time.Now(),
	}
	if path := gitSetting(top, "--path", "core.excludesFile"); path != "" {
		c.excludesFile = resolve(top, path)
	}
	if value := gitSetting(top, "--bool", "core.ignoreCase"); value != "" {
		c.ignoreCase = value == "true"
	}
	configs.Add(top, c)
	return c
}

// gitSetting returns "" for a setting that git does not have.
func gitSetting(dir, kind, name string) string {
	ctx, cancel := context.WithTimeout(context.Background(), gitTimeout)
	defer cancel()
	value, _ := exec.CommandContext(ctx, "git", "-C", dir, "config", kind, name).Output()
	return strings.TrimSuffix(string(value), "\n")
}
