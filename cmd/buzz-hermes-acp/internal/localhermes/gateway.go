package localhermes

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

const (
	multiplexVariable = "GATEWAY_MULTIPLEX_PROFILES"
	multiplexKey      = "multiplex_profiles"
)

// Gateway is the files of a Hermes on this machine, for a command that changes them.
type Gateway struct {
	home home
}

// Gateway returns nil if the files were not found or cannot be read.
func (h Hermes) Gateway() *Gateway {
	if h.home == nil {
		return nil
	}
	return newGateway(*h.home, h.process != 0)
}

// OwnGateway returns the Hermes that `hermes gateway run` would start in an environment, or nil if none is installed.
func OwnGateway(env settings.Values) *Gateway { return newGateway(ownHome(env), false) }

// newGateway leaves out of the environment whatever is ours and must not be written into Hermes's files.
func newGateway(h home, running bool) *Gateway {
	owner, exists := OwnerOf(filepath.Join(h.root, h.dir))
	if !exists || readConfig(h).Unreadable {
		return nil
	}
	h.env = maps.Clone(h.env)
	maps.DeleteFunc(h.env, func(name settings.Name, _ string) bool {
		return !running && owner != os.Geteuid() || strings.HasPrefix(string(name), "BUZZ_") || strings.HasPrefix(string(name), "NOSTR_")
	})
	return &Gateway{h}
}

// Config reads the gateway's own configuration afresh.
func (g *Gateway) Config() *Config { return readConfig(g.home) }

// EnvPath is the gateway's .env, which need not exist.
func (g *Gateway) EnvPath() string { return filepath.Join(g.home.dir, ".env") }

// IsSame reports whether two gateways have the same directory.
func (g *Gateway) IsSame(other *Gateway) bool {
	ours, err := os.Stat(filepath.Join(g.home.root, g.home.dir))
	theirs, otherErr := os.Stat(filepath.Join(other.home.root, other.home.dir))
	return err == nil && otherErr == nil && os.SameFile(ours, theirs)
}

// Owner returns the user to whom the files belong.
func (g *Gateway) Owner() *User {
	uid, _ := OwnerOf(filepath.Join(g.home.root, g.home.dir))
	return &User{ID: uid}
}

// OfProfile returns the files of a named profile for changing, or nil if there are none that can be read.
func (g *Gateway) OfProfile(name string) *Gateway {
	h := g.home
	h.dir = h.profileDir(name)
	return newGateway(h, true)
}

// Profile returns the files of a named profile, or nil if there are none that can be read.
func (g *Gateway) Profile(name string) *Profile {
	return Hermes{home: &g.home, profile: name}.Profile()
}

// WillServe reports whether the files have a named profile, and tell the gateway to serve it.
func (g *Gateway) WillServe(name string) bool {
	return g.Config().multiplexes() && g.Profile(name) != nil
}

// ProfileNames lists the named profiles.
func (g *Gateway) ProfileNames() (names []string) {
	entries, _ := os.ReadDir(filepath.Join(g.home.root, g.home.profileDir("default"), "profiles")) // there need be none
	for _, entry := range entries {
		if entry.IsDir() && profileName().MatchString(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// Multiplexing is what [Gateway.Multiplex] has done.
type Multiplexing struct {
	// Changed says that it was off, and so that Hermes must be restarted.
	Changed bool
	// A gateway that multiplexes takes its secrets from its .env alone. Saved are those of its environment that were
	// added there, since its API or its model needs them. Unsaved are others that look like secrets.
	Saved, Unsaved []settings.Name
}

// Multiplex makes the gateway serve its profiles under /p/NAME from its next start. Every other byte of config.yaml stays.
func (g *Gateway) Multiplex() (Multiplexing, error) {
	config := g.Config()
	if config.multiplexes() {
		return Multiplexing{}, nil
	} else if config.env[multiplexVariable] != "" {
		return Multiplexing{}, fmt.Errorf("%s turns Hermes's multiplexing off; remove that variable", multiplexVariable)
	}
	w, err := g.open()
	if err != nil {
		return Multiplexing{}, err
	}
	defer w.Close()
	dotenv, err := w.read(g.EnvPath())
	if err != nil {
		return Multiplexing{}, err
	}
	done := g.environmentToSave(dotenv.text)
	edits := []Edit{{Key: "gateway." + multiplexKey, Value: "true"}}
	if config.node(multiplexKey) != nil { // this one wins in Hermes
		edits[0].Key = multiplexKey
	}
	for _, name := range done.Saved {
		edits = append(edits, Edit{Variable: name, Value: g.home.env[name], Secret: true})
	}
	if _, err := g.Apply(edits); err != nil {
		return Multiplexing{}, err
	}
	if !g.Config().multiplexes() {
		return Multiplexing{}, errors.New("an administrator's configuration of Hermes turns gateway.multiplex_profiles off")
	}
	return done, nil
}

// environmentToSave finds what the gateway would lose by multiplexing, since its .env lacks it.
func (g *Gateway) environmentToSave(dotenv string) Multiplexing {
	done := Multiplexing{Changed: true}
	inFile, needed := maps.Collect(settings.Assignments(dotenv)), g.Config().modelAccess().variables
	for _, name := range slices.Sorted(maps.Keys(g.home.env)) {
		switch _, saved := inFile[name]; {
		case saved || g.home.env[name] == "":
		case strings.HasPrefix(string(name), "API_SERVER_") || slices.Contains(needed, name):
			done.Saved = append(done.Saved, name)
		case strings.HasSuffix(string(name), "_KEY") || strings.HasSuffix(string(name), "_TOKEN"):
			done.Unsaved = append(done.Unsaved, name)
		}
	}
	return done
}

// assignments returns lines for a .env.
func assignments(names []settings.Name, values settings.Values) string {
	var text strings.Builder
	for _, name := range names {
		text.WriteString(settings.Assignment(name, values[name]))
	}
	return text.String()
}
