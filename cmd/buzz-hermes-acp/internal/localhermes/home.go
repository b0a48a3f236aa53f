package localhermes

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/proc"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

const (
	yoloVariable = "HERMES_YOLO_MODE"
	// lockFile is the file in its home that a gateway keeps open for as long as it runs.
	lockFile = "gateway.lock"
)

// home is the directory of the profile that a gateway runs in.
type home struct {
	dir string
	// root is the gateway's own "/", which differs from ours in a container. It is "" for ours.
	root string
	env  settings.Values // what the gateway is started with
	// inheritsYolo says that a running gateway has yolo mode in its environment, and not on its command line.
	inheritsYolo bool
}

// OwnConfig returns the configuration that `hermes gateway run` would use in an environment.
func OwnConfig(env settings.Values) *Config { return ownHome(env).config("") }

// Installer returns the owner of the Hermes that an environment leads to, or nil if none is installed there.
func Installer(env settings.Values) *User {
	if owner, ok := OwnerOf(ownHome(env).dir); ok {
		return &User{ID: owner}
	}
	return nil
}

// ownHome returns the home of the person who runs this program. Under sudo that is the one who typed the
// command, if they have a Hermes.
func ownHome(env settings.Values) home {
	if os.Geteuid() == 0 && env["SUDO_USER"] != "" && env["HERMES_HOME"] == "" {
		if account, err := user.Lookup(env["SUDO_USER"]); err == nil {
			theirs := homeFor(settings.Values{"HOME": account.HomeDir}, "", "")
			if _, exists := OwnerOf(theirs.dir); exists {
				return theirs
			}
		}
	}
	return homeFor(env, "", "")
}

// homeFor finds the home as Hermes does at its start. The profile is its --profile flag, if any.
func homeFor(env settings.Values, root, profile string) home {
	h := home{dir: strings.TrimSpace(env["HERMES_HOME"]), root: root, env: env}
	switch {
	case h.dir != "":
		h.dir = filepath.Clean(h.dir)
	case runtime.GOOS == "windows":
		local, _ := os.UserCacheDir()
		h.dir = filepath.Join(local, "hermes")
	default:
		own, _ := os.UserHomeDir()
		h.dir = filepath.Join(cmp.Or(env["HOME"], own), ".hermes")
	}
	if profile == "" && !h.isProfile() {
		profile = strings.TrimSpace(h.readText(filepath.Join(h.dir, "active_profile")))
	}
	if profileName().MatchString(strings.ToLower(profile)) { // a path must not pass for a name
		h.dir = h.profileDir(profile)
	}
	return h
}

func (h home) isProfile() bool { return filepath.Base(filepath.Dir(h.dir)) == "profiles" }

func (h home) profileDir(name string) string {
	top := h.dir
	if h.isProfile() {
		top = filepath.Dir(filepath.Dir(h.dir))
	}
	name = strings.ToLower(name)
	if name == "default" {
		return top
	}
	return filepath.Join(top, "profiles", name)
}

// config reads the configuration that applies to requests under /p/PROFILE, or with "" to those without that prefix.
func (h home) config(profile string) *Config {
	own := readConfig(h)
	if profile == "" || !own.multiplexes() {
		return own
	}
	named := readConfig(home{dir: h.profileDir(profile), root: h.root, env: own.env})
	// config.yaml's references and the yolo switch go by the process's environment.
	named.env, named.InheritsYolo = own.env, own.InheritsYolo
	return named
}

// serves reports whether the home's files describe the server at a port that takes key. Behind a
// proxy the ports differ, and then a running gateway with the same key is enough.
func (h home) serves(port int, key string) bool {
	c := h.config("")
	if c.APIKey() == "" {
		return c.APIPort() == port && (c.apiSetting("port") != "" || IsTrue(c.env["API_SERVER_ENABLED"]))
	}
	_, err := os.Stat(filepath.Join(h.dir, "gateway.pid"))
	return c.APIKey() == key && (c.APIPort() == port || err == nil)
}

// homeOf returns the home of a process whose files we can see, if that is a gateway.
func homeOf(p proc.Process) (home, bool) {
	env, args := settings.FromEnviron(p.Environ()), p.Args()
	h := homeFor(env, p.Path("root"), profileFlag(args))
	if slices.Contains(args, "--yolo") {
		h.env[yoloVariable] = "1"
	} else {
		h.inheritsYolo = IsTrue(env[yoloVariable])
	}
	for file := range p.Files() {
		if target := file.Target(); filepath.Base(target) == lockFile {
			h.dir = filepath.Dir(target)
			return h, true
		}
	}
	return h, isGateway(p)
}

func profileFlag(args []string) string {
	for i, arg := range args {
		if name, ok := strings.CutPrefix(arg, "--profile="); ok {
			return name
		} else if (arg == "--profile" || arg == "-p") && i+1 < len(args) {
			return args[i+1]
		}
	}
	return ""
}

// isGateway goes by the name and the command line, which every user can read.
func isGateway(p proc.Process) bool {
	args := p.Args()
	isHermes := func(arg string) bool { return strings.HasPrefix(filepath.Base(arg), "hermes") }
	renamed := slices.Equal(args, []string{"hermes"}) // Hermes rewrites its command line where it can
	return renamed || slices.Contains(args, "gateway") && (isHermes(p.Name()) || slices.ContainsFunc(args, isHermes))
}
