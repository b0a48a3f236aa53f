package service

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

// runtimeDir is the RuntimeDirectory of the unit, which exists while the service runs and belongs to its user.
const runtimeDir = "/run/" + settings.Program

// grantLines returns the lines of a unit that give the service an agent's grant: as a credential at its
// start, and later through its runtime directory.
func grantLines(s settings.Source) []string {
	b, _ := s.Buzz(false) // the service reports settings that are wrong
	_, file, err := b.Federation.Grant()
	if err != nil {
		return nil
	}
	return []string{
		fmt.Sprintf("LoadCredential=%s:%s", filepath.Base(file), unitText(file)), "RuntimeDirectory=" + settings.Program, "RuntimeDirectoryMode=0700",
	}
}

// HandGrant copies a grant's file into the runtime directory of a service that is running, since
// systemd copies credentials only at the start. It follows no link that the service may have left there.
func HandGrant(file string) error { return handGrant(file, runtimeDir) }

func handGrant(file, dir string) error {
	root, err := os.OpenRoot(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	user, _ := localhermes.OwnerOf(dir)
	if err := replaceFile(root, file, user); err != nil {
		return fmt.Errorf("the running service was not given the new grant, so restart it: %w", err)
	}
	return nil
}

// replaceFile puts a copy of file into a directory in one step, for one user alone to read.
func replaceFile(dir *os.Root, file string, user int) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	staging := fmt.Sprint(".new-", os.Getpid())
	copied, err := dir.OpenFile(staging, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer dir.Remove(staging) //nolint:errcheck // it is gone after the rename
	_, err = copied.Write(text)
	if err := errors.Join(err, copied.Chown(user, -1), copied.Close()); err != nil {
		return err
	}
	return dir.Rename(staging, filepath.Base(file))
}
