package localhermes

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/textutil"
)

var profileName = textutil.Pattern(`^[a-z0-9][a-z0-9_-]{0,63}$`)

// IsProfileName reports whether Hermes allows a name for a new profile.
func IsProfileName(name string) bool {
	return profileName().MatchString(name) && !slices.Contains([]string{"default", "hermes", "root", "sudo", "test", "tmp"}, name)
}

// sharedListener keeps a profile from opening an API port of its own, which its key would otherwise ask for.
const sharedListener = "# The gateway serves this profile on its own port, under /p/NAME.\nplatforms:\n  api_server:\n    enabled: false\n"

// NewProfile describes a profile for [Gateway.CreateProfile].
type NewProfile struct {
	Name string
	// Key is its API_SERVER_KEY; "" is the gateway's. Hermes 0.19 ignores it and takes the gateway's, and later
	// versions take only this one, so the gateway's is the only key that works before and after an upgrade.
	Key string
	// Sections names top-level keys of the gateway's config.yaml that are copied, beside those of the model.
	Sections []string
	// Config is more top-level YAML.
	Config string
	// Files are further files by name, such as SOUL.md.
	Files map[string]string
}

// CreateProfile makes a profile that has the gateway's model, and nothing else of the gateway's: no memory, skills, MCP
// servers or other secrets. It returns the variables that it copied. If the name is taken, the error wraps [fs.ErrExist].
func (g *Gateway) CreateProfile(p NewProfile) (copied []settings.Name, err error) {
	if !IsProfileName(p.Name) {
		return nil, fmt.Errorf("%q is not a name that Hermes allows for a profile", p.Name)
	}
	w, err := g.open()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	dir := g.home.profileDir(p.Name)
	if _, err := w.Lstat(w.relative(dir)); err == nil {
		return nil, fmt.Errorf("%s: %w", dir, fs.ErrExist)
	}
	config := g.Config()
	if config.Err != nil {
		return nil, fmt.Errorf("%s: %w", config.Path, config.Err)
	}
	access := config.modelAccess()
	sections, err := config.render(access.sections, p.Sections)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", config.Path, err)
	}
	files := map[string]string{
		"config.yaml": sections + sharedListener + p.Config,
		".env":        settings.Assignment("API_SERVER_KEY", cmp.Or(p.Key, config.APIKey())) + assignments(access.variables, config.env),
	}
	maps.Copy(files, p.Files)
	return access.variables, w.createDir(w.relative(dir), files)
}

// createDir makes a directory appear with all of its files. Hermes would serve a profile that had no config.yaml yet, with every tool.
func (w *writer) createDir(dir string, files map[string]string) error {
	parent := filepath.Dir(dir)
	temporary := filepath.Join(parent, ".new-"+rand.Text())
	defer func() { _ = w.RemoveAll(temporary) }() // it is gone after a success
	err := errors.Join(w.MkdirAll(temporary, 0o700), w.giveAway(parent), w.giveAway(temporary))
	for name, text := range files {
		err = errors.Join(err, w.create(filepath.Join(temporary, name), w.private(text)))
	}
	if err != nil {
		return err
	}
	return w.Rename(temporary, dir)
}
