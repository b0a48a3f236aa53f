// Package settings resolves and validates the configuration: the environment, over a saved file.
package settings

import (
	"cmp"
	"errors"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"os/user"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/provider"
	"buzz-hermes-acp/runtime/secret"
)

// Program is the name of the command, and of its directories.
const Program = "buzz-hermes-acp"

// Source is where settings come from. Each part is read only by the commands that need it, so a
// bad relay setting does not stop an editor.
type Source struct {
	File       string // the settings file, which need not exist
	Env, Saved Values
	// Installation and Agent are set by [Installation.Load].
	Installation Installation
	Agent        AgentName
}

// Load reads the environment and a settings file; "" is the default one. A file that was named
// must exist, unless it is about to be created. The error is [Problems].
func Load(environ []string, file string, creating bool) (Source, error) {
	s := Source{File: cmp.Or(expand(file), defaultFile()), Env: FromEnviron(environ)}
	var err error
	s.Saved, err = ReadFile(s.File)
	missing := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	optional := file == "" || creating
	if err != nil && (!missing || !optional) {
		return s, Problems{"cannot read the settings: " + err.Error()}
	}
	return s, nil
}

// FromEnviron reads an environment that is given as NAME=value.
func FromEnviron(environ []string) Values {
	values := Values{}
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		values[Name(name)] = value
	}
	return values
}

func (s Source) reader() *reader { return &reader{layers: []Values{s.Env, s.Saved}} }

// Get returns a variable's text as given, or "". For a secret that is without its _FILE form.
func (s Source) Get(name Name) string { return s.reader().given(name) }

// Diagnostics returns the checks for likely mistakes in these settings.
func (s Source) Diagnostics() Diagnostics { return Diagnostics{Env: s.Env, Saved: s.Saved} }

// ToSave returns the settings of the environment that belong in a file, with paths made absolute.
// Of the providers' own key variables, it takes only the one in use.
func (s Source) ToSave(withProvider bool) Values {
	r, values := &reader{layers: []Values{s.Env}}, Values{}
	if s.namesOtherRelay() && s.Saved[IdentityURL] != "" {
		values[IdentityURL] = "" // it was the earlier relay's
	}
	core, _ := s.Core()
	for _, v := range Variables() {
		ours := strings.HasPrefix(string(v.Name), "BUZZ_") || strings.HasPrefix(string(v.Name), "NOSTR_")
		inUse := withProvider && core.Provider != nil && v.Secret && r.secret(v.Name) == core.Provider.Key
		if v.Name == "BUZZ_HERMES_DEBUG" || !ours && !inUse {
			continue
		}
		forms := []Name{v.Name, v.Name + "_FILE"}
		for i, name := range forms {
			value := r.given(name)
			if value == "" || name != v.Name && !v.Secret {
				continue
			}
			if strings.HasSuffix(string(name), "_FILE") || strings.HasSuffix(string(name), "_DIR") {
				value, _ = filepath.Abs(expand(value))
			}
			values[name] = value
			// A secret may not be set both directly and as a file, so the saved other form is cleared.
			if other := forms[1-i]; v.Secret && s.Saved[other] != "" {
				values[other] = ""
			}
		}
	}
	return values
}

// Secrets returns every secret that is set anywhere, in use or not, in each of its spellings.
func (s Source) Secrets() secret.Set { return secret.Set{}.With(s.secretValues()...) }

func (s Source) secretValues() []string {
	values := s.savedGrants()
	addKey := func(key *nostr.SecretKey, err error) {
		if err == nil {
			values = append(values, key.Hex(), key.Nsec())
		}
	}
	for _, layer := range []Values{s.Env, s.Saved} {
		r := &reader{layers: []Values{layer}}
		for _, v := range Variables() {
			if v.Secret {
				values = append(values, r.secret(v.Name))
			} else if text := r.given(v.Name); strings.HasPrefix(strings.ToLower(text), "nsec1") {
				values = append(values, text) // pasted into the wrong variable
			}
		}
		addKey(nostr.ParseSecretKey(r.secret(PrivateKey)))
		addKey(nostr.ParseSecretKey(r.secret(NostrKey)))
		addKey(readIdentity(r.path(KeyFile)))
	}
	return values
}

// Core is what every command that runs turns needs.
type Core struct {
	// HermesContext is how many tokens the context of Hermes's default model holds, or 0 if that is not set.
	HermesContext int

	// Provider is set when the backend is a direct provider rather than Hermes.
	Provider             *provider.Config
	HermesURL, HermesKey string
	// KeyWithheld says that a saved key is not used, because the environment names another URL.
	KeyWithheld bool
	Choice      runtime.Choice
	Instruction string
	MaxRounds   int
	Timeout     time.Duration

	Files Files
	Link  Link

	Keepalive           time.Duration
	AllowPlainText      bool
	StateDir, SkillsDir string
	LogFile             string
	LogLevel            *slog.Level // nil leaves it to the command
}

// Core reads the settings of the backend, the state and the log. Its error is [Problems].
func (s Source) Core() (Core, error) {
	r := s.reader()
	c := Core{
		Instruction: r.text(Persona), Keepalive: r.duration("BUZZ_HERMES_KEEPALIVE"),
		AllowPlainText: r.flag("BUZZ_HERMES_ALLOW_PLAINTEXT"), SkillsDir: r.directory(SkillsDir), LogFile: r.path(LogFile),
		StateDir: cmp.Or(r.path(StateDir), defaultStateDir(s.Env)), LogLevel: logLevel(r),
		Choice: runtime.Choice{Effort: strings.ToLower(r.text("BUZZ_HERMES_THINKING"))},
	}
	c.Files, c.Link = s.serve(r)
	if c.StateDir == "" {
		r.fail(StateDir, "is not set, and there is no home directory to keep the state in")
	}
	usesHermes := cmp.Or(r.given(HermesURL), r.given(HermesKey), r.given(HermesKey+"_FILE")) != ""
	if usesHermes || cmp.Or(r.given(providerName), r.given(providerURL)) == "" {
		s.readHermes(r, &c)
	} else {
		s.readProvider(r, &c)
	}
	return c, r.err()
}

func (s Source) readHermes(r *reader, c *Core) {
	c.HermesURL, _ = hermes.NormalizeURL(r.httpURL(HermesURL, "; the key goes in "+string(HermesKey))) // httpURL has reported a bad one
	c.Choice.Model, c.HermesContext = r.text("BUZZ_HERMES_MODEL"), r.number("BUZZ_HERMES_CONTEXT_LENGTH", 0)
	saved := &reader{layers: []Values{s.Saved}}
	if savedURL, _ := hermes.NormalizeURL(saved.text(HermesURL)); savedURL != c.HermesURL {
		r.layers = []Values{s.Env}
	}
	c.HermesKey = r.secret(HermesKey)
	c.KeyWithheld = c.HermesKey == "" && saved.secret(HermesKey) != ""
}

func (s Source) readProvider(r *reader, c *Core) {
	c.MaxRounds, c.Timeout = max(1, r.number("BUZZ_AGENT_MAX_TOOL_ITERATIONS", math.MinInt)), r.duration("BUZZ_AGENT_TIMEOUT")
	resolve := func(plain, secrets *reader) (provider.Config, []error) {
		return provider.Resolve(func(name string) string {
			if variable(Name(name)).Secret {
				return secrets.secret(Name(name))
			}
			return plain.given(Name(name))
		})
	}
	saved, secrets := &reader{layers: []Values{s.Saved}}, s.reader()
	config, problems := resolve(r, secrets)
	if savedConfig, _ := resolve(saved, saved); savedConfig.BaseURL != config.BaseURL {
		secrets = &reader{layers: []Values{s.Env}}
		withSaved := config.Key
		config, problems = resolve(r, secrets)
		c.KeyWithheld = config.Key != withSaved
	}
	c.Provider, r.problems = &config, append(r.problems, slices.Compact(secrets.problems)...)
	for _, problem := range problems {
		r.problems = append(r.problems, problem.Error())
	}
}

func logLevel(r *reader) *slog.Level {
	var level slog.Level
	name := strings.ToUpper(r.text("LOG_LEVEL"))
	// Other programs read this variable too, and have other names for the levels.
	synonyms := map[string]string{"TRACE": "DEBUG", "WARNING": "WARN", "CRITICAL": "ERROR", "FATAL": "ERROR"}
	if name != "" && level.UnmarshalText([]byte(cmp.Or(synonyms[name], name))) != nil {
		r.fail("LOG_LEVEL", "expected DEBUG, INFO, WARNING or ERROR, got %q", name)
	}
	if r.flag("BUZZ_HERMES_DEBUG") {
		level = slog.LevelDebug
	} else if name == "" {
		return nil
	}
	return &level
}

func defaultStateDir(env Values) string {
	base, err := env["XDG_STATE_HOME"], error(nil)
	switch {
	case filepath.IsAbs(base):
	case goruntime.GOOS == "windows":
		base, err = os.UserCacheDir() // %LocalAppData%, which does not roam
	case goruntime.GOOS == "darwin":
		base, err = os.UserConfigDir()
	default:
		if base, err = os.UserHomeDir(); err != nil { // a service may have no HOME
			if account, _ := user.Current(); account != nil && account.HomeDir != "" {
				base, err = account.HomeDir, nil
			}
		}
		base = filepath.Join(base, ".local", "state")
	}
	if err != nil {
		return ""
	}
	return filepath.Join(base, Program)
}
