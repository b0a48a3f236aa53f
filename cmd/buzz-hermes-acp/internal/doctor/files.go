package doctor

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"strconv"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
)

// checkFiles checks that files can be written to the exchange and, where that can be seen, that Hermes can reach them.
func (c serveChecks) checkFiles(ctx context.Context) {
	const name = "files"
	s := c.core.Files
	if c.store == nil {
		c.out.add(name, skipped, fmt.Sprintf("only images and short text files are read; to pass any file both ways, %s, or set %s", runAdvice(c.source, "init"), settings.FilesDir), "")
		return
	}
	path, err := c.store.Check(ctx)
	switch {
	case err != nil && s.ServeURL != "":
		c.out.add(name, failed, err.Error()+" (at "+s.ServeURL+")", fmt.Sprintf("on the Hermes host, run `%s serve` with the same %s and a %s that it can write to",
			settings.Program, settings.FilesToken, settings.FilesDir))
	case s.ServeURL != "":
		c.out.add(name, passed, fmt.Sprintf("%s keeps files in %s", s.ServeURL, path), "")
	case err != nil:
		c.out.add(name, failed, describeDir(s.Dir)+": "+err.Error(), "let this user write there, or name another directory in "+string(settings.FilesDir))
	default:
		c.checkHermesSees(name, path)
	}
}

// checkHermesSees covers both directions. The folders in the exchange are open to everyone, so whoever can enter it can read and write files.
func (c serveChecks) checkHermesSees(name, dir string) {
	config := c.local.Config()
	runsElsewhere := config != nil && config.Backend() != localhermes.LocalBackend
	mountFix := setup.MountFix(config, c.local, dir)
	switch user := c.local.User; {
	case user != nil && !user.CanEnter(dir):
		c.out.add(name, failed, "Hermes's user, "+userName(user.ID)+", cannot enter "+describeDir(dir)+" or a directory above it",
			"run `sudo chown "+userName(user.ID)+" "+settings.ShellWord(dir)+"`, or use a directory outside your home, with mode 770 and a group that both users are in")
	case isOpenToAll(dir, 0o001):
		c.out.add(name, warned, "every user of this machine can read and plant files in "+describeDir(dir), "run `chmod o-rwx "+settings.ShellWord(dir)+"`, and see that Hermes's user is its owner or in its group")
	case c.core.Provider != nil:
		c.out.add(name, passed, dir+" is writable", "")
	case c.local.Place == localhermes.Elsewhere:
		c.out.add(name, warned, dir+" is on this machine, and Hermes is on another",
			"unless both have it mounted at that path, run `"+settings.Program+" init --serve` on Hermes's machine, and give the lines that it prints to init here")
	case mountFix != "" && !c.local.IsBehindPort(): // nothing can be seen of a container behind a port
		c.out.add(name, warned, "Hermes's commands run in a container, which is not seen to have "+dir, mountFix)
	case user == nil || runsElsewhere:
		c.out.add(name, passed, dir+" is writable. Hermes's commands must see it at the same path, which cannot be checked from here", "")
	default:
		c.out.add(name, passed, dir+" is writable, and Hermes's user can enter it", "")
	}
}

// isOpenToAll reports whether a user with no rights of their own can reach a directory, and has some access to it.
func isOpenToAll(dir string, access fs.FileMode) bool {
	const nobody = 65534
	info, err := os.Stat(dir)
	stranger := localhermes.User{ID: nobody, Groups: []int{nobody}}
	if err != nil || os.Geteuid() < 0 { // Windows's permissions are not mode bits
		return false
	}
	return info.Mode()&access == access && stranger.CanEnter(dir)
}

// isShared reports whether a file's mode lets other users read it. Windows's permissions are not mode bits.
func isShared(file string) bool {
	info, err := os.Stat(file)
	return err == nil && os.Geteuid() >= 0 && info.Mode().Perm()&0o044 != 0
}

func makePrivate(file string) string { return "run `chmod 600 " + settings.ShellWord(file) + "`" }

// describeDir returns a directory's path, with its owner and its mode.
func describeDir(dir string) string {
	info, err := os.Stat(dir)
	if err != nil || os.Geteuid() < 0 {
		return dir
	}
	owner, _ := localhermes.Ownership(info)
	return fmt.Sprintf("%s (owner %s, mode %o)", dir, userName(owner), info.Mode().Perm())
}

func userName(id int) string {
	if account, err := user.LookupId(strconv.Itoa(id)); err == nil {
		return account.Username
	}
	return strconv.Itoa(id)
}
