package settings

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/provider"
	"buzz-hermes-acp/runtime/secret"
)

// AgentName names one agent of an installation. It is safe in a file's name, a URL and a metric's label.
type AgentName string

const (
	// DefaultAgent is the agent of a command that is given no --agent.
	DefaultAgent AgentName = ""
	// maxAgentName leaves room for a prefix in the name of a Hermes profile, which may have 64 characters.
	maxAgentName = 48
)

// ParseAgentName reads a name in any case. Its error does not repeat the text, which may be a misplaced key.
func ParseAgentName(text string) (AgentName, error) {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	if text == "" || len(text) > maxAgentName || strings.Trim(text, allowed) != "" || text[0] == '-' || text[0] == '_' {
		return "", fmt.Errorf("an agent's name is up to %d of a to z, 0 to 9, - and _, and begins with a letter or a digit; "+
			"`init --name` sets what people see, which may be any text", maxAgentName)
	}
	if strings.EqualFold(text, DefaultAgent.String()) {
		return DefaultAgent, nil
	}
	return AgentName(strings.ToLower(text)), nil
}

func (n AgentName) String() string { return cmp.Or(string(n), "default") }

// Installation is the default agent's settings file, and the named agents' files beside it.
type Installation struct {
	// EnvFile is the default agent's file, as --env-file gives it. With "" it is [defaultFile].
	EnvFile string
	// Environ is the environment of the process, as NAME=value.
	Environ []string
}

// File returns the path of an agent's settings. All are in one directory, because systemd hands a
// service its files that way.
func (in Installation) File(name AgentName) string {
	file := cmp.Or(expand(in.EnvFile), defaultFile())
	switch {
	case name == DefaultAgent, file == "":
		return file
	case filepath.Base(file) == "env":
		return filepath.Join(filepath.Dir(file), "agent-"+string(name)+".env")
	}
	return file + ".agent-" + string(name) + ".env"
}

// Named returns the agents other than the default one, in order.
func (in Installation) Named() []AgentName {
	dir, pattern := filepath.Split(in.File("*"))
	entries, _ := os.ReadDir(cmp.Or(dir, ".")) // without the directory there are none
	prefix := strings.TrimSuffix(pattern, "*.env")
	var names []AgentName
	for _, entry := range entries {
		text := strings.TrimSuffix(strings.TrimPrefix(entry.Name(), prefix), ".env")
		if name, _ := ParseAgentName(text); name != DefaultAgent && entry.Name() == filepath.Base(in.File(name)) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// InBuzz returns the agents that were set up for a relay, the default one first. One whose file
// cannot be read is among them, so that this is reported.
func (in Installation) InBuzz() []AgentName {
	return slices.DeleteFunc(append([]AgentName{DefaultAgent}, in.Named()...), func(name AgentName) bool {
		s, err := Load(nil, in.File(name), true)
		keys := []Name{PrivateKey, PrivateKey + "_FILE", NostrKey, NostrKey + "_FILE", KeyFile}
		return err == nil && !slices.ContainsFunc(keys, func(key Name) bool { return s.Get(key) != "" })
	})
}

// Load reads an agent's settings. A named agent must exist, unless it is about to be created. The error is [Problems].
func (in Installation) Load(name AgentName, creating bool) (Source, error) {
	file := in.EnvFile
	if name != DefaultAgent {
		file = in.File(name)
	}
	s, err := Load(in.Environ, file, creating)
	s.Installation, s.Agent = in, name
	s.useCredentials()
	if name == DefaultAgent {
		return s, err
	}
	if known := in.Named(); !creating && !slices.Contains(known, name) {
		err = Problems{unknownAgent(name, known, s.File)}
	}
	s.narrowEnv()
	return s, err
}

// LoadOneOfAll reads an agent's settings for a process that runs every agent. What the environment
// says about one agent in particular is then about the default agent.
func (in Installation) LoadOneOfAll(name AgentName) (Source, error) {
	s, err := in.Load(name, false)
	if name != DefaultAgent {
		s.Env.drop(personalVariables()...)
		if s.Get(ServeURL) == "" || s.Get(FilesDir) != "" { // the token would then open /files here, and not be a client's
			s.Env.drop(FilesToken)
		}
	}
	return s, err
}

func unknownAgent(name AgentName, known []AgentName, file string) string {
	others := "no agent with a name is saved in " + filepath.Dir(file)
	if len(known) > 0 {
		others = "the saved ones are " + JoinNames(known)
	}
	return fmt.Sprintf("there is no agent %s: %s. `%s init --agent %[1]s` makes it", name, others, Program)
}

// JoinNames lists agents or variables for a message.
func JoinNames[N AgentName | Name](names []N) string {
	words := make([]string, len(names))
	for i, name := range names {
		words[i] = fmt.Sprint(name)
	}
	return strings.Join(words, ", ")
}

// personalVariables describe one agent in particular.
func personalVariables() []Name {
	return []Name{Handle, Persona, Picture, "BUZZ_AGENT_ABOUT", Home, "BUZZ_HERMES_WEBHOOK_TOKEN", ACPToken, MCPToken, ARC402URL, ARC402Channel}
}

// narrowEnv keeps an environment that was made for another agent from turning a named agent into
// that one. It gets no key or attestation from there, and its saved addresses and personal settings win.
func (s *Source) narrowEnv() {
	if owner := attestedOwner(s.Env); owner != "" {
		s.Env[Owner] = owner
	}
	s.Env.drop(PrivateKey, NostrKey, KeyFile, AuthTag)
	for _, name := range append(personalVariables(), HermesURL, HermesKey, FilesToken, RelayURL, IdentityURL, Owner) {
		if clean(s.Saved[name])+clean(s.Saved[name+"_FILE"]) != "" {
			s.Env.drop(name)
		}
	}
}

// attestedOwner returns the npub of the owner that BUZZ_AUTH_TAG names, or "".
func attestedOwner(values Values) string {
	auth, err := nostr.ParseAttestation(strings.Trim(clean(values[AuthTag]), "'"))
	if err != nil {
		return ""
	}
	return auth.Owner.Npub()
}

// drop removes variables, in both of their forms.
func (v Values) drop(names ...Name) {
	for _, name := range names {
		delete(v, name)
		delete(v, name+"_FILE")
	}
}

// WithoutSecrets returns an environment as NAME=value, for a program that has no use for our secrets.
func (v Values) WithoutSecrets() []string {
	environ := []string{}
	for name, value := range v {
		if !byName()[name].Secret {
			environ = append(environ, string(name)+"="+value)
		}
	}
	return environ
}

// harnessEnv returns the environment as the harness made it, in which the key is the agent's whatever its name.
func (s Source) harnessEnv() Values {
	if s.Agent == DefaultAgent {
		return s.Env
	}
	return FromEnviron(s.Installation.Environ)
}

// Inherit gives a new agent those saved settings of the default one that describe the machine and the
// services, and returns them. Who the agent is and who may ask it are never among them.
func (s *Source) Inherit(from Source) Values {
	names := []Name{
		RelayURL, Owner, "BUZZ_HERMES_PACE", "BUZZ_HERMES_ALLOW_PLAINTEXT", SameUser, StateDir, SkillsDir,
		"BUZZ_HERMES_TRANSCRIBE_URL", "BUZZ_HERMES_TRANSCRIBE_API_KEY", "BUZZ_HERMES_TRANSCRIBE_MODEL", HermesURL, HermesKey,
		providerName, providerURL, "BUZZ_AGENT_MODEL",
	}
	for _, name := range provider.KeyVariables() {
		names = append(names, Name(name))
	}
	if !(Source{Env: s.Env, Saved: from.Saved}).namesOtherRelay() {
		names = append(names, IdentityURL)
	}
	if s.Get(providerName)+s.Get(providerURL) != "" { // a saved Hermes would win over this provider
		names = slices.DeleteFunc(names, func(name Name) bool { return name == HermesURL || name == HermesKey })
	}
	if clean(from.Saved[ServeURL]) != "" { // with no directory beside it, the token is only a client's
		names = append(names, ServeURL, FilesToken)
	} else {
		names = append(names, FilesDir)
	}
	values := Values{}
	for _, name := range names {
		for _, form := range []Name{name, name + "_FILE"} {
			if from.Saved[form] != "" {
				values[form] = from.Saved[form]
			}
		}
	}
	if owner := attestedOwner(from.Saved); owner != "" {
		values[Owner] = owner
	}
	s.Saved = maps.Clone(values)
	// The default agent's own values may be in the environment still, since its init saved them from there.
	mine, theirs := &reader{layers: []Values{s.Env}}, &reader{layers: []Values{from.Saved}}
	for _, name := range personalVariables() {
		if mine.secret(name) == theirs.secret(name) {
			s.Env.drop(name)
		}
	}
	return values
}

// CredentialID returns the name under which systemd hands a service the file that an agent's variable names.
func CredentialID(agent AgentName, variable Name) string {
	if agent == DefaultAgent {
		return string(variable)
	}
	return "agent-" + string(agent) + "." + string(variable)
}

// useCredentials points the saved paths at systemd's copies, since a service's user cannot read the files themselves.
func (s *Source) useCredentials() {
	dir := s.Env["CREDENTIALS_DIRECTORY"]
	if dir == "" || filepath.Dir(s.File) != filepath.Clean(dir) {
		return
	}
	for name := range s.Saved {
		path := filepath.Join(dir, CredentialID(s.Agent, name))
		if _, err := os.Stat(path); strings.HasSuffix(string(name), "_FILE") && !errors.Is(err, os.ErrNotExist) {
			s.Saved[name] = path
		}
	}
}

// Others returns the saved settings of the installation's other agents, with nothing from the environment.
func (s Source) Others() []Source {
	var others []Source
	for _, name := range append([]AgentName{DefaultAgent}, s.Installation.Named()...) {
		if name == s.Agent {
			continue
		}
		other, _ := s.Installation.Load(name, true) // a file that cannot be read is reported by its own agent
		other.Env = Values{}
		others = append(others, other)
	}
	return others
}

// AllSecrets returns the secrets of this agent and of the installation's others, since they may share a Hermes and a log.
func (s Source) AllSecrets() secret.Set {
	values := s.secretValues()
	for _, other := range s.Others() {
		values = append(values, other.secretValues()...)
	}
	return secret.Set{}.With(values...)
}
