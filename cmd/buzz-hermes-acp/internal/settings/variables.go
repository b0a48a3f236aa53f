package settings

import (
	"sync"

	"buzz-hermes-acp/runtime/provider"
)

// Name is the name of an environment variable.
type Name string

// The variables that other code names.
const (
	HermesURL  Name = "BUZZ_HERMES_URL"
	HermesKey  Name = "BUZZ_HERMES_API_KEY"
	RelayURL   Name = "BUZZ_RELAY_URL"
	PrivateKey Name = "BUZZ_PRIVATE_KEY"
	NostrKey   Name = "NOSTR_PRIVATE_KEY"
	KeyFile    Name = "NOSTR_KEY_FILE"
	AuthTag    Name = "BUZZ_AUTH_TAG"
	Owner      Name = "BUZZ_ACP_AGENT_OWNER"
	RespondTo  Name = "BUZZ_ACP_RESPOND_TO"
	Team       Name = "BUZZ_HERMES_TEAM"
	Allowlist  Name = "BUZZ_ACP_RESPOND_TO_ALLOWLIST"
	Handle     Name = "BUZZ_AGENT_HANDLE"
	Picture    Name = "BUZZ_AGENT_PICTURE"
	Persona    Name = "BUZZ_AGENT_INSTRUCTION"
	StateDir   Name = "BUZZ_HERMES_STATE_DIR"
	FilesDir   Name = "BUZZ_HERMES_FILES_DIR"
	ServeURL   Name = "BUZZ_HERMES_SERVE_URL"
	FilesToken Name = "BUZZ_HERMES_FILES_TOKEN"
	SkillsDir  Name = "BUZZ_SKILLS_DIR"
	LogFile    Name = "BUZZ_HERMES_LOG_FILE"
	Listen     Name = "BUZZ_HERMES_LISTEN"
	Home       Name = "BUZZ_HERMES_HOME_CHANNEL"
	ACPToken   Name = "BUZZ_HERMES_ACP_TOKEN"
	MCPToken   Name = "BUZZ_HERMES_MCP_TOKEN"
	SameUser   Name = "BUZZ_HERMES_SAME_USER"

	IdentityURL Name = "BUZZ_HERMES_IDENTITY_URL"

	ARC402URL     Name = "BUZZ_HERMES_ARC402_URL"
	ARC402Channel Name = "BUZZ_HERMES_ARC402_CHANNEL"
	ARC402Dir     Name = "BUZZ_HERMES_ARC402_DIR"

	providerName Name = "BUZZ_AGENT_PROVIDER"
	providerURL  Name = "BUZZ_AGENT_BASE_URL"
	providerKey  Name = "BUZZ_AGENT_API_KEY"
)

// Variable describes one setting.
type Variable struct {
	Name    Name
	Default string // "" if there is none, or it is not one fixed text
	// Secret variables are masked, and may be given as a file in a variable with _FILE added.
	Secret bool
}

// Variables lists every setting. A test compares the list with docs/settings.md.
func Variables() []Variable {
	all := []Variable{
		{Name: HermesURL, Default: "http://127.0.0.1:8642"},
		{Name: HermesKey, Secret: true},
		{Name: "BUZZ_HERMES_MODEL"},
		{Name: "BUZZ_HERMES_THINKING"},
		{Name: "BUZZ_HERMES_CONTEXT_LENGTH", Default: "0"},
		{Name: StateDir},
		{Name: "BUZZ_HERMES_KEEPALIVE", Default: "30s"},
		{Name: "BUZZ_HERMES_ALLOW_PLAINTEXT", Default: "false"},
		{Name: SkillsDir},
		{Name: LogFile},
		{Name: "BUZZ_HERMES_DEBUG", Default: "false"},
		{Name: "LOG_LEVEL"},

		{Name: RelayURL},
		{Name: PrivateKey, Secret: true},
		{Name: NostrKey, Secret: true},
		{Name: KeyFile, Default: ".nostr/identity.json"},
		{Name: SameUser, Default: "false"},
		{Name: AuthTag},
		{Name: Owner},
		{Name: IdentityURL},
		{Name: "BUZZ_HERMES_APPROVERS"},
		{Name: "BUZZ_HERMES_APPROVAL_TIMEOUT", Default: "10m"},
		{Name: "BUZZ_HERMES_WAIT", Default: "1h"},
		{Name: "BUZZ_HERMES_PUBLISH", Default: "true"},
		{Name: "BUZZ_HERMES_PROGRESS", Default: "full"},
		{Name: "BUZZ_HERMES_REPLY", Default: "thread"},
		{Name: "BUZZ_HERMES_CHANNELS"},
		{Name: "BUZZ_HERMES_ACTIVITY", Default: "true"},
		{Name: "BUZZ_HERMES_SCOPE", Default: "thread"},
		{Name: "BUZZ_HERMES_MAX_AGENT_HOPS", Default: "8"},
		{Name: Home},
		{Name: GuestURL},
		{Name: GuestKey, Secret: true},
		{Name: GuestTurns, Default: "50"},

		{Name: FilesDir},
		{Name: ServeURL},
		{Name: FilesToken, Secret: true},
		{Name: "BUZZ_HERMES_TRANSCRIBE_URL"},
		{Name: "BUZZ_HERMES_TRANSCRIBE_API_KEY", Secret: true},
		{Name: "BUZZ_HERMES_TRANSCRIBE_MODEL", Default: "whisper-1"},

		{Name: RespondTo, Default: "owner-only"},
		{Name: Allowlist},
		{Name: Team},
		{Name: "BUZZ_REPLY_POLICY", Default: "mention"},
		{Name: "BUZZ_GROUP_ID"},
		{Name: Handle},
		{Name: Picture},
		{Name: "BUZZ_AGENT_ABOUT"},
		{Name: Persona},
		{Name: "BUZZ_PUBLISH_PROFILE", Default: "true"},
		{Name: maxTurnsName, Default: "6"},
		{Name: "BUZZ_HERMES_PACE", Default: "true"},

		{Name: ARC402URL},
		{Name: ARC402Channel},
		{Name: ARC402Dir, Default: "~/.arc402"},

		{Name: Listen},
		{Name: "BUZZ_HERMES_WEBHOOK_TOKEN", Secret: true},
		{Name: ACPToken, Secret: true},
		{Name: MCPToken, Secret: true},

		{Name: providerName},
		{Name: providerURL},
		{Name: providerKey, Secret: true},
		{Name: "BUZZ_AGENT_MODEL"},
		{Name: "BUZZ_AGENT_MAX_TOOL_ITERATIONS", Default: "8"},
		{Name: "BUZZ_AGENT_TIMEOUT", Default: "120s"},
	}
	for _, name := range provider.KeyVariables() {
		if Name(name) != providerKey {
			all = append(all, Variable{Name: Name(name), Secret: true})
		}
	}
	return all
}

var byName = sync.OnceValue(func() map[Name]Variable {
	index := map[Name]Variable{}
	for _, v := range Variables() {
		index[v.Name] = v
	}
	return index
})

func variable(name Name) Variable {
	v, ok := byName()[name]
	if !ok {
		panic("settings: " + name + " is read but not listed")
	}
	return v
}
