package search

import (
	"errors"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// git runs the real git and returns its output, split at NUL bytes.
func git(t tester, dir, input string, args ...string) []string {
	t.Helper()
	cmd := exec.Command("git", args...)
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(input)
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 && args[0] == "check-ignore" {
		err = nil // Nothing is ignored.
	}
	check(t, err)
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == 0 })
}

func expectWhatGitLists(t tester, root string) []string {
	t.Helper()
	want := git(t, root, "", "ls-files", "-z", "--others", "--exclude-standard")
	slices.Sort(want)
	expect(t, root, Query{}, want...)
	return want
}

func joined(parts *rapid.Generator[string], most int, separator string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(parts, 1, most), func(s []string) string { return strings.Join(s, separator) })
}

func oneOf(texts ...string) *rapid.Generator[string] { return rapid.SampledFrom(texts) }

func TestEscapedCapitalMatchesNothingWhenCaseIsIgnored(t *testing.T) {
	top := project(t, map[string]string{".gitignore": "b*\n!\\B1\n!B2\n!\\b3\n", "b1": "", "b2": "", "b3": ""})
	git(t, top, "", "init")
	git(t, top, "", "config", "core.ignoreCase", "true")
	if listed := expectWhatGitLists(t, top); slices.Contains(listed, "b1") || !slices.Contains(listed, "b2") {
		t.Fatalf("git lists %q", listed)
	}
}

func TestUnusualRulesMeanWhatTheyMeanToGit(t *testing.T) {
	top := project(t, map[string]string{"a/b": "", "a-b": "", "a0b": "", "a]b": "", "acb": "", "agb": "", "a[g]b": "", "a/c/d": ""})
	git(t, top, "", "init")
	for _, rule := range []string{
		"/a[!c]b", "/a[^-]b", "/a[!]]b", "/a[+-9]b", "/a[/]b", "/a[/-0]b", "/a[]/]b", "/a[[:graph:]]b", // no class matches a slash
		"/a[!]b", "/a[c-a]b", "a[:digit:]b", `a\[[:digit:]]b`, "/a[[:no:]]g]b", "a/**//",
	} {
		t.Run(rule, func(t *testing.T) {
			write(t, top, map[string]string{".git/info/exclude": rule})
			expectWhatGitLists(t, top)
		})
	}
}

func TestIgnoresWhatGitIgnores(t *testing.T) {
	top := project(t, nil)
	git(t, top, "", "init")
	var files []string
	dirs := []string{"", "a", "a/a", "a/b", "a/b/a", "b", "b/é", "b/a"}
	for _, dir := range dirs {
		for _, name := range []string{"ab", "a.b", "aB1", "é.b", "b ", "#b", "!a", "[a]", "{a,b}", "-"} {
			files = append(files, path.Join(dir, name))
			write(t, top, map[string]string{path.Join(dir, name): ""})
		}
	}
	atom := oneOf("a", "b", "*", "*", "?", "**", "/", "/", "/**/", ".b", "ab", "B", "é", " ", `\ `, "#", `\#`, `\!`, `\`, "[", "]", "-",
		"[ab]", "[!a]", "[^b]", "[a-b]", "[b-a]", "[+-9]", "[]a]", "[a-]", `[\]]`, `\[`, "[[:alpha:]]", "[[:punct:]1]", "[[:no:]]", "[é]", "{a,b}")
	line := rapid.Custom(func(t *rapid.T) string {
		return oneOf("", "", "!").Draw(t, "sign") + joined(atom, 4, "").Draw(t, "rule") + oneOf("\n", "\r\n").Draw(t, "end")
	})
	rapid.Check(t, func(t *rapid.T) {
		for _, name := range []string{".gitignore", "a/.gitignore", "a/b/.gitignore", ".git/info/exclude", ".git/global"} {
			text := oneOf("", byteOrderMark).Draw(t, "start") + joined(line, 3, "").Draw(t, name)
			write(t, top, map[string]string{name: text})
		}
		write(t, top, map[string]string{".git/config": "[core]\nexcludesFile = .git/global\nignoreCase = " +
			strconv.FormatBool(rapid.Bool().Draw(t, "ignoreCase"))})
		configs.Purge()
		paths := slices.Concat(files, dirs[1:], []string{"a/new", "new/a/b"})
		ignored := git(t, top, strings.Join(paths, "\x00"), "check-ignore", "-z", "--stdin")
		for _, path := range paths {
			if got, err := Ignored(top, path); err != nil || got != slices.Contains(ignored, path) {
				t.Fatalf("Ignored(%q) = %t, %v", path, got, err)
			}
		}
		if dir := oneOf(dirs...).Draw(t, "root"); !slices.Contains(ignored, dir) {
			expectWhatGitLists(t, filepath.Join(top, dir))
		}
	})
}

func TestFindsTheGlobalExcludesFileAsGitDoes(t *testing.T) {
	const setting = "[Core] ; a comment\r\n\tExcludesFile = \"~/my rules\" # another\r\n"
	for name, files := range map[string]map[string]string{
		"default": {".config/git/ignore": "a"},
		"xdg":     {".config/git/config": setting},
		"include": {".gitconfig": "[include]\npath = more\n", "more": setting},
		"includeIf": {"more": setting, "wrong": "[core]\nexcludesFile = none\n",
			".gitconfig": "[includeIf \"gitdir:work/\"]\npath = more\n[includeIf \"gitdir:~/play/\"]\npath = wrong\n"},
		"after other settings": {".gitconfig": byteOrderMark + "[alias]\nl = \"!f() { git log \\\"$@\\\"; \\\n }; f\"\nx-1 = a\\tb\n" +
			"[branch.main]\nrebase\n[url \"a\\.b\"]\ninsteadOf = c:\\\\d\n[user] name = Zo\xeb\n" + setting},
		"on the section's line": {".gitconfig": "[core] excludesfile=~/my\\\n rules"},
	} {
		t.Run(name, func(t *testing.T) {
			root := filepath.Join(project(t, map[string]string{"work/a": "", "work/b": ""}), "work")
			write(t, os.Getenv("HOME"), files)
			write(t, os.Getenv("HOME"), map[string]string{"my rules": "a"})
			git(t, root, "", "init")
			if got := expectWhatGitLists(t, root); len(got) != 1 {
				t.Fatalf("git lists %q", got)
			}
		})
	}
}

func TestWorktreeSharesTheExcludeFile(t *testing.T) {
	main, tree := project(t, nil), t.TempDir()
	git(t, main, "", "init")
	git(t, main, "", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--allow-empty", "-m", "start")
	git(t, main, "", "worktree", "add", "--detach", tree)
	write(t, main, map[string]string{".git/info/exclude": "/a"})
	write(t, tree, map[string]string{"a": "", "b": ""})
	expect(t, tree, Query{}, "b")
}

func TestInnerRepositoryHasItsOwnRules(t *testing.T) {
	root := project(t, map[string]string{".gitignore": "a\n.gitignore", "a": "", "inner/a": "", "inner/b": ""})
	git(t, root, "", "init", "inner")
	write(t, root, map[string]string{"inner/.git/info/exclude": "b"})
	expect(t, root, Query{}, "inner/a")
	for path, want := range map[string]bool{"a": true, "inner/a": false, "inner/b": true, "inner/.git/x": true, ".GIT/x": true, ".": false} {
		if got, err := Ignored(root, path); err != nil || got != want {
			t.Errorf("Ignored(%q) = %t, %v", path, got, err)
		}
	}
}

func TestRulesAboveAProjectWithoutARepositoryDoNotCount(t *testing.T) {
	parent := project(t, map[string]string{".gitignore": "*", "project/a": ""})
	expect(t, filepath.Join(parent, "project"), Query{}, "a")
}

func TestProjectInARepositoryOfDotfilesHasOnlyItsOwnRules(t *testing.T) {
	for _, rules := range []string{"*\n!.bashrc\n", "/*\n", "*\n!*/\n!.bashrc\n"} {
		project(t, nil)
		git(t, home(), "", "init")
		write(t, home(), map[string]string{".gitignore": rules, "code/app/a": "", "code/app/b": "", "code/app/.gitignore": "b"})
		root := filepath.Join(home(), "code", "app")
		expect(t, root, Query{}, ".gitignore", "a")
		for path, want := range map[string]bool{"a": false, "b": true} {
			if got, err := Ignored(root, path); err != nil || got != want {
				t.Errorf("below %q, Ignored(%q) = %t, %v", rules, path, got, err)
			}
		}
	}
}
