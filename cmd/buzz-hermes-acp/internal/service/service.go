// Package service installs this program as a systemd service: it has the text of the
// unit, makes a directory that the service shares with Hermes, and starts the service.
package service

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

const (
	// Name is the service's name.
	Name = settings.Program + ".service"
	// UnitFile is where the unit goes, unless a package has brought one.
	UnitFile = "/etc/systemd/system/" + Name
	// PackagedFile is the unit of the .deb and the .rpm.
	PackagedFile = "/lib/systemd/system/" + Name
	// DropInFile holds what init adds to a packaged unit.
	DropInFile = UnitFile + ".d/init.conf"
	// StateDir is the unit's StateDirectory. Before the service's first start, systemd takes over what is there
	// and gives it to the service's user.
	StateDir = "/var/lib/" + settings.Program

	// Exchange is the file exchange of a Hermes that is another user. Only root can write to its parent,
	// so neither side can put a link in its place.
	Exchange = "/srv/hermes-files"
	// exchangeGroup lets the service in. Its user changes with each start, and so cannot own the directory.
	exchangeGroup = "buzz-hermes-files"
)

// HasSystemd reports whether systemd runs this machine.
func HasSystemd() bool {
	_, err := os.Stat("/run/systemd/system")
	return err == nil
}

// MakeExchange makes [Exchange] for Hermes's user and, if shared is set, for the service too. It takes no
// directory away from another user.
func MakeExchange(ctx context.Context, hermesUser int, shared bool) error {
	if err := os.MkdirAll(filepath.Dir(Exchange), 0o755); err != nil {
		return err
	}
	switch err := os.Mkdir(Exchange, 0o700); {
	case err == nil:
		if err := os.Lchown(Exchange, hermesUser, -1); err != nil {
			return err
		}
	case !errors.Is(err, fs.ErrExist):
		return err
	}
	info, err := os.Lstat(Exchange)
	if err != nil {
		return err
	}
	switch uid, _ := localhermes.Ownership(info); {
	case !info.IsDir() || uid != hermesUser:
		return fmt.Errorf("%s exists, and is no directory of Hermes's user; move it away, or name a directory in %s", Exchange, settings.FilesDir)
	case !shared || GroupOf(Exchange) != "":
		return nil
	}
	group, err := systemGroup(ctx, exchangeGroup)
	if err != nil {
		return err
	}
	return errors.Join(os.Lchown(Exchange, -1, group), os.Chmod(Exchange, 0o770))
}

func systemGroup(ctx context.Context, name string) (int, error) {
	if _, err := user.LookupGroup(name); err != nil {
		if err := run(ctx, "groupadd", "--system", name); err != nil {
			return 0, err
		}
	}
	group, err := user.LookupGroup(name)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(group.Gid)
}

// GroupOf returns the name of the group through which the service can write to a directory, or "" if there
// is none. Root's group does not count.
func GroupOf(dir string) string {
	info, err := os.Stat(dir)
	if err != nil || info.Mode()&0o070 != 0o070 {
		return ""
	}
	_, gid := localhermes.Ownership(info)
	group, err := user.LookupGroupId(strconv.Itoa(gid))
	if err != nil || gid == 0 {
		return ""
	}
	return group.Name
}

// Start enables the service, and starts it with the settings as they are now.
func Start(ctx context.Context) error {
	for _, args := range [][]string{{"daemon-reload"}, {"enable", Name}, {"restart", Name}} {
		if err := run(ctx, "systemctl", args...); err != nil {
			return err
		}
	}
	return nil
}

func run(ctx context.Context, program string, args ...string) error {
	if said, err := exec.CommandContext(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("`%s %s` failed: %w: %s", program, strings.Join(args, " "), err, strings.TrimSpace(string(said)))
	}
	return nil
}

// DropIn returns what makes a packaged unit equal to the wanted one. It fails if the packaged unit hands the
// service a file that the wanted one does not, since a drop-in cannot take that away.
func DropIn(packaged, wanted string) (text string, ok bool) {
	has, wants := strings.Split(packaged, "\n"), strings.Split(wanted, "\n")
	if slices.ContainsFunc(has, func(line string) bool {
		return strings.HasPrefix(line, "LoadCredential=") && !slices.Contains(wants, line)
	}) {
		return "", false
	}
	lines := []string{"[Service]"}
	for _, line := range wants {
		if slices.Contains(has, line) {
			continue
		} else if strings.HasPrefix(line, "ExecStart=") {
			lines = append(lines, "ExecStart=")
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n") + "\n", true
}
