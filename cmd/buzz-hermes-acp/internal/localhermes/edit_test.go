package localhermes

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/check"
)

func someEdits() []Edit {
	return []Edit{{Variable: "KEY", Value: "new"}, {Key: "approvals.mode", Value: "manual"}}
}

func TestAVariableIsSetAndTheRestOfTheFileStays(t *testing.T) {
	for before, after := range map[string]string{
		"":                                  "KEY=new\n",
		"a stray line\r\n# KEY=old\r\nA=1":  "a stray line\r\n# KEY=old\r\nA=1\r\nKEY=new\r\n",
		"\ufeffKEY=\nMY_KEY=caf\xe9\n":      "\ufeffKEY=new\nMY_KEY=caf\xe9\n",
		"export KEY = 'o d' # why\nKEY=x\n": "export KEY=new # why\nKEY=new\n",
		"KEY= # none yet\n":                 "KEY=new # none yet\n",
	} {
		check.Equal(t, before, check.Must(withVariable(before, "KEY", "new")), after)
	}
}

func TestNoFileChangesIfOneEditCannotBeMade(t *testing.T) {
	env := newHome(t, files{".env": "A=1\n", "config.yaml": "approvals: {mode\n"})
	_, err := OwnGateway(env).Apply(someEdits())
	check.Contains(t, fmt.Sprint(err), "approvals.mode", "config.yaml")
	check.Equal(t, ".env", readHomeFile(env, ".env"), "A=1\n")
}

// nobody stands for Hermes's user.
const nobody = 65534

func needRoot(t *testing.T) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		t.Skip("only root can change another user's files")
	}
}

func TestFilesAndTheirBackupsKeepTheirOwnerAndPermissions(t *testing.T) {
	needRoot(t)
	env := newHome(t, files{"config.yaml": "# mine\n"})
	config := filepath.Join(env["HERMES_HOME"], "config.yaml")
	check.NoError(t, os.Chown(env["HERMES_HOME"], nobody, nobody))
	check.NoError(t, os.Chown(config, 0, 12))
	check.NoError(t, os.Chmod(config, 0o664))
	backups := check.Must(OwnGateway(env).Apply(someEdits()))
	check.Equal(t, "the backup", readHomeFile(env, filepath.Base(backups[0])), "# mine\n")
	for path, want := range map[string]string{config: "0 12 664", backups[0]: "0 12 664", OwnGateway(env).EnvPath(): "65534 65534 600"} {
		info := check.Must(os.Stat(path))
		uid, gid := Ownership(info)
		check.Equal(t, path, fmt.Sprintf("%d %d %o", uid, gid, info.Mode().Perm()), want)
	}
	check.Equal(t, "backups of a second run", len(check.Must(OwnGateway(env).Apply(someEdits()))), 0)
}

func TestRootDoesNotWriteWhereHermessLinksLead(t *testing.T) {
	needRoot(t)
	for name, link := range map[string]func(home, target string) error{
		"a link to a file": func(home, target string) error { return os.Symlink(target, filepath.Join(home, ".env")) },
		"a link to a hard link": func(home, target string) error {
			check.NoError(t, os.Link(target, filepath.Join(home, "kept")))
			return os.Symlink("kept", filepath.Join(home, ".env"))
		},
		"a home that is a link": func(home, target string) error {
			check.NoError(t, os.Remove(home))
			return os.Symlink(filepath.Dir(target), home)
		},
	} {
		roots, theirs := newHome(t, files{".env": "A=root's\n"}), t.TempDir()
		home := filepath.Join(theirs, ".hermes")
		check.NoError(t, os.Mkdir(home, 0o700))
		check.NoError(t, os.Chown(home, nobody, nobody))
		check.NoError(t, os.Chown(theirs, nobody, nobody))
		check.NoError(t, link(home, filepath.Join(roots["HERMES_HOME"], ".env")))
		if _, err := (&Gateway{home: homeFor(settings.Values{"HOME": theirs}, "", "")}).Apply(someEdits()); err == nil {
			t.Errorf("%s was followed", name)
		}
		check.Equal(t, name, readHomeFile(roots, ".env"), "A=root's\n")
	}
}

func TestASecretIsNotLeftWhereEveryUserCanReadIt(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no such permissions")
	}
	for _, name := range []string{".env", "linked"} {
		env := newHome(t, files{name: "A=1\n"})
		gateway := OwnGateway(env)
		if name != ".env" {
			check.NoError(t, os.Symlink(name, gateway.EnvPath()))
		}
		check.NoError(t, os.Chmod(gateway.EnvPath(), 0o644))
		backups := check.Must(gateway.Apply([]Edit{{Variable: "KEY", Value: "new", Secret: true}}))
		for _, path := range []string{gateway.EnvPath(), backups[0]} {
			check.Equal(t, path, check.Must(os.Stat(path)).Mode().Perm(), 0o640)
		}
	}
}

func TestRootReadsNothingForHermesThatHermesCannotRead(t *testing.T) {
	needRoot(t)
	roots := check.Must(os.MkdirTemp("", "roots")) // in lower case, as a profile's name is
	defer os.RemoveAll(roots)
	check.NoError(t, os.CopyFS(roots, os.DirFS(newHome(t, files{".env": "API_SERVER_KEY=roots\n", "config.yaml": "model: roots\n"})["HERMES_HOME"])))
	for name, c := range map[string]struct{ file, text, link string }{
		"a linked .env":         {file: ".env", link: filepath.Join(roots, ".env")},
		"a linked config.yaml":  {file: "config.yaml", link: filepath.Join(roots, "config.yaml")},
		"a managed directory":   {file: ".env", text: "HERMES_MANAGED_DIR=" + roots},
		"a path as its profile": {file: "active_profile", text: "../../../../../../../.." + roots},
	} {
		dir := t.TempDir()
		check.NoError(t, os.Chown(dir, nobody, nobody))
		if c.link != "" {
			check.NoError(t, os.Symlink(c.link, filepath.Join(dir, c.file)))
		} else {
			check.NoError(t, os.WriteFile(filepath.Join(dir, c.file), []byte(c.text), 0o600))
		}
		config := OwnConfig(settings.Values{"HERMES_HOME": dir})
		check.Equal(t, name, config.APIKey()+config.DefaultModel(), "")
	}

	dir := t.TempDir()
	check.NoError(t, os.Symlink(filepath.Join(roots, ".env"), filepath.Join(dir, ".env")))
	check.NoError(t, os.Chown(dir, nobody, nobody))
	check.NoError(t, os.Chown(filepath.Join(roots, ".env"), nobody, nobody))
	check.Equal(t, "a link to its own file", OwnConfig(settings.Values{"HERMES_HOME": dir}).APIKey(), "roots")
}
