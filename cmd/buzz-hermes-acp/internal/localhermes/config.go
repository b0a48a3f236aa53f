package localhermes

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"

	"buzz-hermes-acp/runtime/textutil"
)

// Mode is who decides whether a dangerous command runs.
type Mode string

// The values of approvals.mode. With Unset, Hermes goes by its default, which is Smart.
const (
	Unset  Mode = ""
	Manual Mode = "manual"
	Smart  Mode = "smart"
	Off    Mode = "off"
)

// Config is the configuration of one profile of Hermes, as its files were when they were read.
type Config struct {
	// Path is the profile's config.yaml, which need not exist.
	Path string
	// Err is why Hermes cannot use that file, and starts with its defaults instead.
	Err error
	// Unreadable says that this user may not read the file, so nothing is known of it.
	Unreadable bool
	// InheritsYolo says that yolo mode is on only through the environment that the gateway was started in.
	// That need not be anyone's choice: `hermes -z` sets the variable for every command that it runs.
	InheritsYolo bool

	home   home
	env    settings.Values
	layers []*yaml.Node // the administrator's file, which wins, and then the profile's
}

// readConfig reads the profile in a home.
func readConfig(h home) *Config {
	c := &Config{Path: filepath.Join(h.dir, "config.yaml"), InheritsYolo: h.inheritsYolo, home: h, env: settings.Values{}}
	maps.Copy(c.env, h.env)
	c.loadEnv(h.readText(filepath.Join(h.dir, ".env")))
	administrators := cmp.Or(c.env["HERMES_MANAGED_DIR"], managedDir)
	c.loadEnv(h.readText(filepath.Join(administrators, ".env")))
	if managed, err := h.readYAML(filepath.Join(administrators, "config.yaml")); err == nil {
		c.layers = append(c.layers, managed)
	}
	switch own, err := h.readYAML(c.Path); {
	case err == nil:
		c.layers = append(c.layers, own)
	case errors.Is(err, fs.ErrPermission):
		c.Unreadable = true
	case !errors.Is(err, fs.ErrNotExist):
		c.Err = err
	}
	return c
}

var reference = textutil.Pattern(`\$\{[^}]+\}`)

// expand replaces each ${...} in text with what value gives for the text between the braces.
func expand(text string, value func(inner string) string) string {
	return reference().ReplaceAllStringFunc(text, func(match string) string { return value(match[2 : len(match)-1]) })
}

// loadEnv applies the text of a .env file, which wins over the environment.
func (c *Config) loadEnv(text string) {
	for name, value := range settings.Assignments(text) {
		if name == yoloVariable {
			c.InheritsYolo = false
		}
		c.env[name] = expand(value, func(inner string) string {
			name, fallback, _ := strings.Cut(inner, ":-")
			if value, set := c.env[settings.Name(name)]; set {
				return value
			}
			return fallback
		})
	}
}

// node returns the value at the first of the paths that is written, or nil.
func (c *Config) node(paths ...string) *yaml.Node {
	for _, layer := range c.layers {
		for _, path := range paths {
			if node := lookup(layer, path); node != nil {
				return node
			}
		}
	}
	return nil
}

// Text returns the value at the first of some paths of keys that config.yaml has, with its references to variables
// filled in. A reference to a variable that is not set stays as it is written.
func (c *Config) Text(paths ...string) string {
	node := c.node(paths...)
	if node == nil || node.Tag == "!!null" {
		return ""
	}
	return strings.TrimSpace(expand(node.Value, func(inner string) string {
		if value, set := c.env[settings.Name(strings.TrimPrefix(inner, "env:"))]; set {
			return value
		}
		return "${" + inner + "}"
	}))
}

// IsTrue reports whether Hermes takes the text of a setting for a yes.
func IsTrue(text string) bool {
	return slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(strings.TrimSpace(text)))
}

// Mode returns approvals.mode. Hermes takes any value that it does not know for manual, even an empty one.
func (c *Config) Mode() Mode {
	node := c.node("approvals.mode")
	switch mode := Mode(strings.ToLower(c.Text("approvals.mode"))); {
	case node == nil:
		return Unset
	case isFalse(node):
		return Off
	case mode == Smart, mode == Off:
		return mode
	}
	return Manual
}

// DefaultModel returns the model that a run reaches if it names none, or "" if that is not written.
func (c *Config) DefaultModel() string { return c.Text("model.default", "model.model", "model") }

// Yolo reports whether Hermes has been told to ask about nothing, whatever its mode.
func (c *Config) Yolo() bool { return IsTrue(c.env[yoloVariable]) }

// ApprovalTimeout returns how long a version of Hermes waits for an approval. The key and its default
// have both changed, and no capability tells which apply. For an unknown version it returns the shortest.
func (c *Config) ApprovalTimeout(version string) time.Duration {
	const oldKey, key = "approvals.gateway_timeout", "approvals.timeout"
	majorText, rest, _ := strings.Cut(strings.TrimPrefix(version, "v"), ".")
	minorText, _, _ := strings.Cut(rest, ".")
	major, majorErr := strconv.Atoi(majorText)
	minor, minorErr := strconv.Atoi(minorText)
	switch {
	case majorErr != nil || minorErr != nil:
		return min(c.seconds(oldKey, 5*time.Minute), c.seconds(key, time.Minute))
	case major > 0 || minor >= 20:
		return c.seconds(key, 5*time.Minute)
	case minor == 19:
		return c.seconds(key, time.Minute)
	}
	return c.seconds(oldKey, 5*time.Minute)
}

// seconds reads whole seconds as Python's int does. Its result is never zero, which would mean unknown.
func (c *Config) seconds(path string, fallback time.Duration) time.Duration {
	const year = 365 * 24 * 60 * 60
	text := strings.ReplaceAll(c.Text(path), "_", "")
	n, err := strconv.ParseInt(text, 10, 64)
	if node := c.node(path); node != nil && node.Style == 0 && !strings.Contains(node.Value, "$") {
		whole, _, _ := strings.Cut(text, ".")
		n, err = parseYAMLInt(whole)
	}
	if err != nil {
		return fallback
	}
	return max(time.Duration(max(0, min(n, year)))*time.Second, time.Millisecond)
}

// parseYAMLInt reads an integer of YAML 1.1, in which 010 is 8 and 1:30 is 90.
func parseYAMLInt(text string) (int64, error) {
	if !strings.Contains(text, ":") {
		return strconv.ParseInt(text, 0, 64)
	}
	var n int64
	for part := range strings.SplitSeq(text, ":") {
		digit, err := strconv.ParseInt(part, 10, 32)
		if err != nil {
			return 0, err
		}
		n = n*60 + digit
	}
	return n, nil
}

// apiSetting returns the API server's "key" or "port".
func (c *Config) apiSetting(name string) string {
	return cmp.Or(c.env[settings.Name("API_SERVER_"+strings.ToUpper(name))], c.Text(
		"platforms.api_server.extra."+name, "platforms.api_server."+name,
		"gateway.platforms.api_server.extra."+name, "gateway.api_server."+name))
}

// APIKey returns the API server's key, or "" if none is configured.
func (c *Config) APIKey() string { return c.apiSetting("key") }

// APIPort returns the API server's port.
func (c *Config) APIPort() int {
	if port, err := strconv.Atoi(c.apiSetting("port")); err == nil {
		return port
	}
	return DefaultPort
}

// APIURL returns the address at which this machine reaches the API server.
func (c *Config) APIURL() string {
	host := strings.Trim(c.APIHost(), "[]")
	if addr, err := netip.ParseAddr(host); err == nil && addr.IsUnspecified() {
		host = "127.0.0.1"
		if addr.Is6() {
			host = "::1"
		}
	}
	return "http://" + net.JoinHostPort(host, strconv.Itoa(c.APIPort()))
}

// APIHost returns the address on which the API server listens.
func (c *Config) APIHost() string { return cmp.Or(c.apiSetting("host"), "127.0.0.1") }

// Variable returns a variable as Hermes has it, from its .env or its environment.
func (c *Config) Variable(name settings.Name) string { return c.env[name] }

// Has reports whether config.yaml has a value at a path of keys.
func (c *Config) Has(path string) bool {
	node := c.node(path)
	return node != nil && node.Tag != "!!null"
}

// IsOff reports whether config.yaml has false at a path of keys.
func (c *Config) IsOff(path string) bool { return c.Has(path) && isFalse(c.node(path)) }

// IsOn reports whether config.yaml has true at a path of keys.
func (c *Config) IsOn(path string) bool { return IsTrue(c.Text(path)) }

// multiplexes reports whether the gateway serves other profiles under /p/NAME. If not, it ignores that prefix.
func (c *Config) multiplexes() bool {
	return IsTrue(cmp.Or(c.env[multiplexVariable], c.Text(multiplexKey, "gateway."+multiplexKey)))
}

// Written is [Config.Text] with the references to variables left as they are.
func (c *Config) Written(path string) string {
	if node := c.node(path); node != nil {
		return node.Value
	}
	return ""
}
