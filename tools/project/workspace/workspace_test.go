//go:build !windows

package workspace

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

// newTree returns a git repository with some files, given as names and contents in turn, and a file beside it.
func newTree(t *testing.T, files ...string) (dir string) {
	dir = filepath.Join(t.TempDir(), "app")
	files = append(files, "../app2/notes", "needle outside")
	for i := 0; i < len(files); i += 2 {
		name := filepath.Join(dir, files[i])
		check.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		check.NoError(t, os.WriteFile(name, []byte(files[i+1]), 0o600))
	}
	check.NoError(t, exec.CommandContext(t.Context(), "git", "init", "--quiet", dir).Run())
	return dir
}

// plainEditor has methods that work on the disk, and a terminal that ends its lines as a real one does.
func plainEditor() Editor {
	return Editor{
		ReadFile: func(_ context.Context, path string) (string, error) {
			data, err := os.ReadFile(path)
			return string(data), err
		},
		WriteFile: func(_ context.Context, path, content string) error { return os.WriteFile(path, []byte(content), 0o600) },
		Execute: func(ctx context.Context, p Process) (Exit, error) {
			cmd := exec.CommandContext(ctx, p.Args[0], p.Args[1:]...)
			cmd.Dir = p.Dir
			output, _ := cmd.CombinedOutput()
			return Exit{Code: cmd.ProcessState.ExitCode(), Output: strings.ReplaceAll(string(output), "\n", "\r\n")}, nil
		},
	}
}

func onBoth(t *testing.T, dir string, test func(*testing.T, Workspace)) {
	t.Run("local", func(t *testing.T) { test(t, Local{Dir: dir, Secrets: secrets}) })
	t.Run("remote", func(t *testing.T) { test(t, Remote{Dir: dir, Editor: plainEditor(), Secrets: secrets}) })
}

func TestNoPathLeavesTheProject(t *testing.T) {
	dir := newTree(t, "src/a.go", "")
	for link, target := range map[string]string{"up": "..", "src/notes": dir + "2/notes", "dangling": "../new", "loop": "loop", "chain": "src/notes"} {
		check.NoError(t, os.Symlink(target, filepath.Join(dir, link)))
	}
	onBoth(t, dir, func(t *testing.T, w Workspace) {
		for _, name := range []string{
			"..", "../app2/notes", "src/../../app2/notes", dir + "2/notes", dir + "/../app2/notes", "/", "~/.ssh/config",
			"up/app2/notes", "up/app2/new/file", "src/notes", "chain", "dangling", "dangling/file", "loop",
		} {
			if f, err := w.Locate(t.Context(), name); err == nil {
				t.Errorf("%s was found at %s", name, f.Path)
			}
		}
		for _, name := range []string{"src/a.go", "./src//a.go", "x/../src/a.go", dir + "/src/a.go"} {
			f, err := w.Locate(t.Context(), name)
			check.NoError(t, err)
			check.Equal(t, name, f, File{Name: "src/a.go", Path: dir + "/src/a.go"})
		}
	})
}

func TestLinkThatAppearsLaterLeadsNowhere(t *testing.T) {
	dir := newTree(t)
	w := Local{Dir: dir}
	f := check.Must(w.Locate(t.Context(), "later/notes"))
	check.NoError(t, os.Symlink(dir+"2", filepath.Join(dir, "later")))
	text, readErr := w.Read(t.Context(), f)
	if writeErr := w.Write(t.Context(), f, "x"); readErr == nil || writeErr == nil || text != "" {
		t.Errorf("read %q (%v), and wrote (%v)", text, readErr, writeErr)
	}
}

func TestWhichFilesArePrivate(t *testing.T) {
	dir := newTree(t, ".gitignore", "/build\n*.log\n", ".env", "", "build/a", "")
	onBoth(t, dir, func(t *testing.T, w Workspace) {
		for name, want := range map[string]string{
			".env": looksSecret, "api/.ENV.local": looksSecret, "deploy/tls.key": looksSecret, "secrets/db": looksSecret, ".git/config": looksSecret,
			".ssh/hosts.md": looksSecret, ".env.js": looksSecret, "secrets/prod.md": looksSecret,
			"build/a": isIgnored, "src/x.log": isIgnored,
			"src/build/a": "", ".env.example": "", "pkg/secret.go": "", "credentials/tls.go": "", "config.yaml": "", "$(touch x); -rf": "",
		} {
			check.Equal(t, name, check.Must(w.Locate(t.Context(), name)).Private, want)
		}
	})
	check.NoError(t, os.Symlink(".env", filepath.Join(dir, "readme.txt")))
	check.Equal(t, "a link to a secret", check.Must(Local{Dir: dir}.Locate(t.Context(), "readme.txt")).Private, looksSecret)

	blind := Remote{Dir: dir, Editor: Editor{ReadFile: plainEditor().ReadFile}}
	check.Contains(t, check.Must(blind.Locate(t.Context(), "src/a.go")).Private, "cannot show")
}

func TestSearchLeavesOutWhatIsPrivateOrOutside(t *testing.T) {
	dir := newTree(t, ".gitignore", "/build\n", "build/a", "needle", ".env", "needle", "keys/a.PEM", "needle",
		"src/a.go", "x\nNeedle 1\n", "src/é.txt", "needle 2\n", "src/empty", "")
	check.NoError(t, os.Symlink(dir+"2/notes", filepath.Join(dir, "notes")))
	check.NoError(t, os.Symlink(dir+"2", filepath.Join(dir, "dir")))
	onBoth(t, dir, func(t *testing.T, w Workspace) {
		search := func(in string, q Query) string {
			q.In = check.Must(w.Locate(t.Context(), in))
			found, _, _ := strings.Cut(check.Must(w.Search(t.Context(), q)), "[")
			return found
		}
		check.Equal(t, "any case", search(".", Query{Pattern: "ne+dle", IgnoreCase: true}), "src/a.go:2:Needle 1\nsrc/é.txt:1:needle 2\n")
		check.Equal(t, "a glob", search(".", Query{Pattern: "eedle", Glob: "*.go"}), "src/a.go:2:Needle 1\n")
		check.Equal(t, "a listing", search("src", Query{}), "src/a.go\nsrc/empty\nsrc/é.txt\n")
		check.Equal(t, "a pattern that looks like an option", search(".", Query{Pattern: "--no-exclude-standard"}), noMatches)
	})
}

func TestOnlyRegularFilesOfABoundedSizeAreRead(t *testing.T) {
	dir := newTree(t, "big", strings.Repeat("x", MaxFile+1), "src/a", "")
	check.NoError(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))
	onBoth(t, dir, func(t *testing.T, w Workspace) {
		for name, want := range map[string]error{"big": errTooLarge, "pipe": errIrregular, "src": errIrregular, "none/at/all": fs.ErrNotExist} {
			_, err := w.Read(t.Context(), check.Must(w.Locate(t.Context(), name)))
			check.ErrorIs(t, err, want)
		}
	})
}

func TestEditorIsAskedOnlyForWhatItCanReadTruly(t *testing.T) {
	dir := newTree(t, "a.txt", "saved", "latin.txt", "Z\xfcrich")
	w := Local{Dir: dir, Editor: Editor{ReadFile: func(_ context.Context, path string) (string, error) {
		return map[string]string{"a.txt": "unsaved", "new.txt": "never saved", "latin.txt": "Z\uFFFDrich"}[filepath.Base(path)], nil
	}}}
	for name, want := range map[string]string{"a.txt": "unsaved", "new.txt": "never saved", "latin.txt": "Z\xfcrich"} {
		check.Equal(t, name, check.Must(w.Read(t.Context(), check.Must(w.Locate(t.Context(), name)))), want)
	}
	_, err := w.Read(t.Context(), check.Must(w.Locate(t.Context(), "missing.txt")))
	check.ErrorIs(t, err, fs.ErrNotExist)
}

func TestWriteKeepsPermissionsAndLinks(t *testing.T) {
	dir := newTree(t, "run.sh", "old", "locked", "old")
	check.NoError(t, os.Chmod(dir+"/run.sh", 0o775))
	check.NoError(t, os.Chmod(dir+"/locked", 0o444))
	check.NoError(t, os.Symlink("run.sh", dir+"/alias"))
	w := Local{Dir: dir}
	check.NoError(t, w.Write(t.Context(), check.Must(w.Locate(t.Context(), "alias")), "new"))
	check.Equal(t, "content", string(check.Must(os.ReadFile(dir+"/run.sh"))), "new")
	check.Equal(t, "mode", check.Must(os.Stat(dir+"/run.sh")).Mode(), 0o775)
	check.Equal(t, "the link", check.Must(os.Readlink(dir+"/alias")), "run.sh")
	check.Contains(t, fmt.Sprint(w.Write(t.Context(), check.Must(w.Locate(t.Context(), "locked")), "new")), "read-only")
	check.Equal(t, "entries", len(check.Must(os.ReadDir(dir))), 4)
}

func TestCommandKeepsBothEndsOfALongOutputAndWaitsForNothing(t *testing.T) {
	w := Local{Dir: t.TempDir()}
	exit := check.Must(w.Run(t.Context(), "cat; seq 200000; sleep 600 & echo failed >&2; exit 3", nil))
	check.Equal(t, "code", exit.Code, 3)
	check.Matches(t, exit.Output, `^1\n2\n(?s:.*)\d\n\[\d+ bytes are left out\]\n\d{6}\n(?s:.*)200000\nfailed\n$`)
	check.Equal(t, "bounded", len(exit.Output) < MaxOutput+100, true)
}

func TestCommandThatEndsAtOnceGivesOnlyItsOwnOutput(t *testing.T) {
	// The shell around the command pauses before each of its steps, as on a busy machine.
	dir := newTree(t, "slow.sh", "unset BASH_ENV; trap 'sleep 0.02' DEBUG")
	t.Setenv("BASH_ENV", dir+"/slow.sh")
	for ending, code := range map[string]int{"exit 0": 0, "exit 3": 3, "kill -TERM $$": 143} {
		exit := check.Must(Local{Dir: dir}.Run(t.Context(), "echo out; echo error >&2; "+ending, nil))
		check.Equal(t, ending, exit, Exit{Code: code, Output: "out\nerror\n"})
	}
}

func TestFileKeepsItsFormThoughTheEditorDropsIt(t *testing.T) {
	const saved = "\uFEFFa\r\nb\n"
	dir, buffer, written := newTree(t, "a.txt", saved), "a\nb\n", ""
	w := Local{Dir: dir, Editor: Editor{
		ReadFile: func(context.Context, string) (string, error) { return buffer, nil },
		WriteFile: func(_ context.Context, path, content string) error {
			written = content
			return os.WriteFile(path, []byte(content), 0o600)
		},
	}}
	f := check.Must(w.Locate(t.Context(), "a.txt"))
	check.Equal(t, "the text", check.Must(w.Read(t.Context(), f)), saved)
	check.NoError(t, w.Write(t.Context(), f, saved+"c"))
	check.Equal(t, "the file", string(check.Must(os.ReadFile(f.Path))), saved+"c")
	check.Equal(t, "what the editor was given", written, "a\nb\nc")

	buffer = "unsaved\n"
	check.Equal(t, "unsaved text", check.Must(w.Read(t.Context(), f)), buffer)
	check.NoError(t, w.Write(t.Context(), f, "changed\n"))
	check.Equal(t, "what the editor wrote", written, "changed\n")
}

func TestFileThatTheEditorCannotFindIsStillThere(t *testing.T) {
	w := Local{Dir: newTree(t, "a.txt", "saved"), Editor: Editor{ReadFile: func(context.Context, string) (string, error) { return "", fs.ErrNotExist }}}
	text, _ := w.Read(t.Context(), check.Must(w.Locate(t.Context(), "a.txt")))
	check.Equal(t, "the text", text, "saved")
}

func TestCommandEndsThoughTheEditorKillsOnlyTheShellAroundIt(t *testing.T) {
	w := Local{Dir: t.TempDir(), Editor: Editor{Execute: func(ctx context.Context, p Process) (Exit, error) {
		cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", `"$@"; exit`, "sh"}, p.Args...)...)
		cmd.Dir, cmd.Env, cmd.Stdin = p.Dir, append(os.Environ(), p.Env...), strings.NewReader("typed")
		output := check.Must(cmd.StdoutPipe())
		check.NoError(t, cmd.Start())
		defer cmd.Wait() //nolint:errcheck // it is killed
		first := make([]byte, len("ready"))
		check.Must(io.ReadFull(output, first))
		check.NoError(t, cmd.Process.Kill())
		check.Must(cmd.Process.Wait())
		return Exit{Output: string(first) + string(check.Must(io.ReadAll(output)))}, nil
	}}}
	check.Equal(t, "output", check.Must(w.Run(t.Context(), "cat; printf ready; sleep 20; echo late", nil)).Output, "ready")
}

func TestFilesThatPassForARepositoryRunNothing(t *testing.T) {
	dir := newTree(t, "sub/HEAD", "ref: refs/heads/main\n", "sub/objects/a", "", "sub/refs/a", "", "sub/a.txt", "needle",
		"sub/config", "[core]\nrepositoryformatversion = 0\nbare = false\nworktree = .\nfsmonitor = touch ran; false\n") + "/sub"
	w := Remote{Dir: dir, Editor: plainEditor()}
	check.Must(w.Search(t.Context(), Query{In: check.Must(w.Locate(t.Context(), "a.txt")), Pattern: "needle"}))
	_, err := os.Stat(dir + "/ran")
	check.ErrorIs(t, err, fs.ErrNotExist)
}

func TestSearchInAPartOfARepositoryKeepsItsRules(t *testing.T) {
	dir := newTree(t, ".gitignore", "*.log\n", "sub/a.log", "needle", "sub/a\nb.txt:1:x", "needle", "sub/c.txt", "needle") + "/sub"
	onBoth(t, dir, func(t *testing.T, w Workspace) {
		found := check.Must(w.Search(t.Context(), Query{In: check.Must(w.Locate(t.Context(), ".")), Pattern: "needle"}))
		check.Equal(t, "matches", found, `"a\nb.txt:1:x":1:needle`+"\nc.txt:1:needle\n")
	})
}

func TestSearchThatLeavesOutAFileStillSaysThatNothingMatches(t *testing.T) {
	onBoth(t, newTree(t, ".env", "needle", "a.txt", "hay"), func(t *testing.T, w Workspace) {
		check.Matches(t, check.Must(w.Search(t.Context(), Query{In: check.Must(w.Locate(t.Context(), ".")), Pattern: "needle"})), `^Nothing matches`)
	})
}

func TestSearchShowsNoPartOfAHiddenLine(t *testing.T) {
	content := "needle " + key + "\nneedle\n"
	for pad := 260; pad < 400; pad += 3 { // the cut falls inside the key in some of these
		content += "needle" + strings.Repeat("x", pad) + key + "\n"
	}
	onBoth(t, newTree(t, "a", content), func(t *testing.T, w Workspace) {
		q := Query{In: check.Must(w.Locate(t.Context(), ".")), Pattern: "needle"}
		found := check.Must(w.Search(t.Context(), q))
		check.Contains(t, found, "a:2:needle\n")
		wantNoPartOfKey(t, found)
	})
}

func TestCommandInheritsNoSecret(t *testing.T) {
	t.Setenv("PRIVATE", "a "+key)
	t.Setenv("PUBLIC", "b")
	exit := check.Must(Local{Dir: t.TempDir(), Secrets: secrets}.Run(t.Context(), `echo "$PRIVATE.$PUBLIC"`, nil))
	check.Equal(t, "output", exit.Output, ".b\n")
}

func TestLongSearchGivesItsFirstMatchesAndSaysThatThereAreMore(t *testing.T) {
	dir := newTree(t, "a.txt", strings.Repeat("needle "+strings.Repeat("é", 140)+"\nneedle "+key+"\n", maxMatches))
	editor := plainEditor()
	execute := editor.Execute
	editor.Execute = func(ctx context.Context, p Process) (Exit, error) { // it keeps as much as it is asked to
		exit, err := execute(ctx, p)
		extra := max(len(exit.Output)-MaxOutput, 0)
		exit.Output, exit.StartCut = exit.Output[extra:], extra > 0
		return exit, err
	}
	for _, w := range []Workspace{Local{Dir: dir, Secrets: secrets}, Remote{Dir: dir, Editor: editor, Secrets: secrets}} {
		found := check.Must(w.Search(t.Context(), Query{In: check.Must(w.Locate(t.Context(), ".")), Pattern: "needle"}))
		check.Matches(t, found, `^a\.txt:1:needle é+\n(a\.txt:\d+:needle é+\n){50,}\[There may be more`)
	}
}
