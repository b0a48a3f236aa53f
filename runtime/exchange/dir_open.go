package exchange

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
)

// maxPath is Linux's limit, and keeps a model's runaway line from costing a look-up per slash.
const maxPath = 4096

// Stat implements [Store].
func (d *Dir) Stat(_ context.Context, folder FolderName, named string) (Info, error) {
	file, resolved, err := d.open(folder, named)
	if err != nil {
		return Info{}, err
	}
	defer file.Close()
	top, rest, _ := strings.Cut(resolved, "/")
	sub, _, _ := strings.Cut(rest, "/")
	return Info{Path: d.pathOf(resolved), Size: file.Size, Saved: top == string(folder) && !isDigestName(sub, receivedPrefix)}, nil
}

// Open implements [Store].
func (d *Dir) Open(_ context.Context, folder FolderName, named string) (*File, error) {
	file, _, err := d.open(folder, named)
	return file, err
}

// open also returns where the file lies in the exchange, once links are followed.
func (d *Dir) open(folder FolderName, named string) (file *File, resolved string, err error) {
	if !isDigestName(string(folder), folderPrefix) {
		return nil, "", errBadName
	}
	file, err = inRoot(d, func(root *os.Root) (*File, error) {
		for _, name := range candidates(root, folder, named) {
			file, resolved, err = openWithin(root, folder, name)
			if errors.Is(err, errOutside) {
				return nil, outsideRefusal(root, folder, named)
			}
			if !errors.Is(err, errMissing) {
				return file, err
			}
		}
		return nil, cmp.Or[error](err, errOutside)
	})
	return file, resolved, err
}

// candidates returns the names in root that a path may mean.
func candidates(root *os.Root, folder FolderName, named string) []string {
	switch {
	case len(named) > maxPath:
		return nil
	case filepath.IsAbs(named):
		return []string{within(root, named)}
	case isAbsolute(named): // in a home directory, or as another operating system spells it
		return nil
	default:
		return []string{filepath.Join(string(folder), named), filepath.Clean(named)}
	}
}

// within returns an absolute path relative to root, or "". The path may spell the root in any way,
// so the root is looked for among its ancestors by identity.
func within(root *os.Root, path string) string {
	if !onVolumeOf(root, path) {
		return ""
	}
	want, err := root.Stat(".")
	if err != nil {
		return ""
	}
	for dir := filepath.Clean(path); ; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err == nil && os.SameFile(info, want) {
			name, _ := filepath.Rel(dir, path) // dir is a prefix of path
			return name
		}
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
}

// openWithin follows only relative links that stay inside root, and judges a file by where they lead.
func openWithin(root *os.Root, folder FolderName, name string) (file *File, resolved string, err error) {
	if !filepath.IsLocal(name) {
		return nil, "", errOutside
	}
	if isForeign(folder, name) {
		return nil, "", errForeign
	}
	opened, err := root.OpenFile(name, readFlags, 0)
	if err != nil {
		return nil, "", openRefusal(err)
	}
	resolved, err = locate(root, name, opened)
	switch {
	case err != nil:
	case isForeign(folder, resolved):
		err = errForeign
	case !strings.HasPrefix(resolved, string(folder)+"/") && isSensitive(filepath.Join(filepath.Base(root.Name()), resolved)):
		err = errSensitive // the exchange may be a home directory, or Hermes's own
	}
	if err != nil {
		opened.Close()
		return nil, "", err
	}
	file, err = regularFile(opened, filepath.Base(name))
	return file, resolved, err
}

// locate returns the one place in root of a file that was opened by a name. It fails if the file has
// other names, which could be anywhere, or if a link was changed meanwhile.
func locate(root *os.Root, name string, opened *os.File) (string, error) {
	top, topErr := filepath.EvalSymlinks(root.Name())
	target, targetErr := filepath.EvalSymlinks(filepath.Join(top, name))
	resolved, relErr := filepath.Rel(top, target)
	found, foundErr := root.Lstat(resolved)
	info, err := opened.Stat()
	switch {
	case errors.Join(topErr, targetErr, relErr, foundErr, err) != nil || !os.SameFile(info, found):
		return "", errLink
	case info.Mode().IsRegular() && hasOtherNames(info):
		return "", errHardLink
	}
	return filepath.ToSlash(resolved), nil
}

// outsideRefusal returns why a path outside root is not read. The model is asked for a copy only after
// errOutside, so a link to a file that may not be sent gets that file's reason.
func outsideRefusal(root *os.Root, folder FolderName, named string) error {
	if !filepath.IsAbs(named) || !onVolumeOf(root, named) {
		return errOutside
	}
	switch target, err := filepath.EvalSymlinks(named); {
	case err != nil || target == filepath.Clean(named):
	case isForeign(folder, target):
		return errForeign
	case isSensitive(target):
		return errSensitive
	}
	return errOutside
}

// onVolumeOf reports whether a path may be looked at. On Windows, merely looking at \\host\share would
// sign in to a host of the model's choice.
func onVolumeOf(root *os.Root, path string) bool {
	return strings.EqualFold(filepath.VolumeName(path), filepath.VolumeName(root.Name()))
}

// isForeign reports whether a path passes through another conversation's folder, or through a ledger.
func isForeign(folder FolderName, name string) bool {
	for element := range strings.FieldsFuncSeq(strings.ToLower(name), isSeparator) {
		if isDigestName(element, folderPrefix) && element != string(folder) || strings.HasPrefix(element, ledgerPrefix) {
			return true
		}
	}
	return false
}

func isSeparator(r rune) bool { return r == '/' || r == '\\' }
