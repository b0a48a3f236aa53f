package hermestest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// RealProfileOptions configures one of [RealOptions.Profiles].
type RealProfileOptions struct {
	Script Script
	// Toolsets, unless it is nil, is the profile's platform_toolsets.api_server.
	Toolsets    []string
	ExtraConfig string // more top-level YAML for its config.yaml
}

// RealRestricted returns the options of a real profile that is fit for guests.
func RealRestricted(script Script) RealProfileOptions {
	// Hermes 0.20 adds the toolset bfl to any list, unless that counts as declined.
	return RealProfileOptions{Script: script, Toolsets: []string{"todo", "no_mcp"}, ExtraConfig: "known_builtin_toolsets: {api_server: [bfl]}"}
}

// RealProfile is a profile of a real Hermes. It takes the gateway's key.
type RealProfile struct {
	URL   string // the gateway's, with the profile's prefix
	Home  string // holds its config.yaml, SOUL.md and memories
	Model *Model // the scripted model behind it
}

// Profile returns one of [RealOptions.Profiles].
func (r *Real) Profile(name string) RealProfile { return r.profiles[name] }

// addProfiles writes the homes of the profiles and starts their models.
func (r *Real) addProfiles() (err error) {
	r.profiles = map[string]RealProfile{}
	for name, opts := range r.opts.Profiles {
		p := RealProfile{URL: r.URL() + "/p/" + name, Home: filepath.Join(r.Home(), "profiles", name), Model: StartModel(opts.Script)}
		r.profiles[name] = p
		// The listener is the gateway's. Since 0.20 a profile takes only the key in its own .env.
		extra := "platforms: {api_server: {enabled: false}}\n" + opts.ExtraConfig
		if opts.Toolsets != nil {
			extra += fmt.Sprintf("\nplatform_toolsets: {api_server: [%s]}", strings.Join(opts.Toolsets, ", "))
		}
		err = errors.Join(err, writeHome(p.Home, r.config(p.Model, extra)), os.WriteFile(filepath.Join(p.Home, ".env"), []byte("API_SERVER_KEY="+realKey+"\n"), 0o600))
	}
	return err
}

func writeHome(dir, config string) error {
	return errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(config), 0o600))
}
