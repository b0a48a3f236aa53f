package settings

import (
	"cmp"
	"net"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/buzz/listen"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

const (
	// harnessRelay is where buzz-acp connects when BUZZ_RELAY_URL is not set.
	harnessRelay = "ws://localhost:3000"
	// DefaultListen is where serve listens.
	DefaultListen = "127.0.0.1:8643"
	// minToken is Hermes's own minimum for its key.
	minToken = 16
)

// Buzz is what a teammate needs.
type Buzz struct {
	RelayURL string
	Identity
	Auth            *nostr.Attestation
	Owner           nostr.PubKey
	Approvers       []nostr.PubKey
	ApprovalTimeout time.Duration
	Publish         bool
	ChannelScope    bool
	MaxHops         int
	FilesDir, Home  string
	Handle, Picture string
	ToolTokens      bool // Hermes is offered our tools over MCP
	Group           nostr.ChannelID
	MaxTurns        int
	Pace            bool
}

// Buzz reads a teammate's settings. Under the harness, who we are and where comes from the real
// environment alone, since a saved identity would answer in another agent's name.
// Its error is [Problems].
func (s Source) Buzz(underHarness bool) (Buzz, error) {
	r := s.reader()
	b := Buzz{
		Approvers: r.keys("BUZZ_HERMES_APPROVERS"), ApprovalTimeout: r.duration("BUZZ_HERMES_APPROVAL_TIMEOUT"),
		Publish: r.flag("BUZZ_HERMES_PUBLISH"), ChannelScope: r.oneOf("BUZZ_HERMES_SCOPE", "thread", "channel") == "channel",
		MaxHops: r.number("BUZZ_HERMES_MAX_AGENT_HOPS", 0), FilesDir: r.directory(FilesDir), Home: r.text(Home),
		Handle: handle(r.text(Handle)), Picture: r.text("BUZZ_AGENT_PICTURE"), ToolTokens: r.secret(MCPToken) != "",
		MaxTurns: r.number("BUZZ_HERMES_MAX_TURNS", 1), Pace: r.flag("BUZZ_HERMES_PACE"), Group: nostr.ChannelID(r.text("BUZZ_GROUP_ID")),
	}
	url, before := r.text(RelayURL), len(r.problems)
	if underHarness {
		r.layers = []Values{s.Env}
		url, b.Key = cmp.Or(r.text(RelayURL), harnessRelay), r.key(PrivateKey)
		if b.Key == nil && b.Publish && len(r.problems) == before {
			r.fail(PrivateKey, "is not set, so there is no key to answer with; give it to buzz-acp in its environment, not as a flag")
		}
	} else {
		if b.Identity = r.identity(); b.Key == nil && len(r.problems) == before {
			r.fail(PrivateKey, "is not set and there is no %s; run `%s init` or `%[2]s identity`", b.File, program)
		}
		b.Publish = true // nothing else would post
	}
	var err error
	if url == "" {
		r.fail(RelayURL, "is not set; run `%s init`", program)
	} else if b.RelayURL, err = relay.NormalizeURL(url); err != nil {
		r.fail(RelayURL, "%v", err)
	}
	r.owner(&b)
	return b, r.err()
}

// handle is a name as people would type it after @, though it may have been pasted with other spaces.
func handle(text string) string {
	return strings.Join(strings.Fields(strings.TrimPrefix(text, "@")), " ")
}

func (r *reader) owner(b *Buzz) {
	if owners := r.keys(Owner); len(owners) > 1 {
		r.fail(Owner, "expected one key, got %d", len(owners))
	} else {
		b.Owner = cmp.Or(owners...)
	}
	if text := strings.Trim(r.text(AuthTag), "'"); text != "" {
		auth, err := nostr.ParseAttestation(text)
		if err == nil && b.Key != nil {
			err = auth.Verify(b.Key.Public())
		}
		if err != nil {
			r.fail(AuthTag, "%v; the owner makes a new tag with `%s attest <the agent's npub>`", err, program)
		} else {
			b.Auth, b.Owner = &auth, auth.Owner
		}
	}
	if b.Approvers == nil && b.Owner != "" {
		b.Approvers = []nostr.PubKey{b.Owner}
	}
}

// Hearing is what an agent with no harness needs to decide which messages are for it.
type Hearing struct {
	Gate           listen.Gate
	HearAll        bool
	PublishProfile bool
}

// Hearing reads the gate and the wake rule. If the gate will be used, it must admit someone on
// purpose. The error is [Problems].
func (s Source) Hearing(owner nostr.PubKey, used bool) (Hearing, error) {
	r := s.reader()
	audience := listen.Audience(r.oneOf(RespondTo, string(listen.OwnerOnly), string(listen.Allowlist), string(listen.Anyone), string(listen.Nobody)))
	h := Hearing{
		Gate:           listen.Gate{Audience: audience, Owner: owner, Allow: r.keys(Allowlist)},
		HearAll:        r.oneOf("BUZZ_REPLY_POLICY", "mention", "all") == "all",
		PublishProfile: r.flag("BUZZ_PUBLISH_PROFILE"),
	}
	if used && audience == listen.OwnerOnly && owner == "" {
		r.fail(Owner, "is not set, and only the owner may ask, since Hermes has a shell. Set it to your npub, or set %s "+
			"from `%s attest`, or choose %s=allowlist or anyone", AuthTag, program, RespondTo)
	}
	if audience == listen.Allowlist && r.given(Allowlist) == "" {
		r.fail(Allowlist, "is empty, but %s is allowlist", RespondTo)
	}
	return h, r.err()
}

// Doors are the HTTP listener's settings. A door with no token is shut.
type Doors struct {
	Listen                           string // "" if not set
	WebhookToken, ACPToken, MCPToken string
}

// Doors reads the listener's settings. Its error is [Problems].
func (s Source) Doors() (Doors, error) {
	r := s.reader()
	var taken []string
	token := func(name Name) string {
		value := r.secret(name)
		if value != "" && len(value) < minToken {
			r.fail(name, "has %d characters and needs at least %d; try `openssl rand -hex 24`", len(value), minToken)
		} else if value != "" && slices.Contains(taken, value) {
			r.fail(name, "is the same as another door's token, and would open both")
		}
		taken = append(taken, value)
		return value
	}
	d := Doors{r.text(Listen), token("BUZZ_HERMES_WEBHOOK_TOKEN"), token("BUZZ_HERMES_ACP_TOKEN"), token(MCPToken)}
	if d.Listen != "" && strings.Trim(d.Listen, "0123456789") == "" {
		d.Listen = "127.0.0.1:" + d.Listen
	}
	if _, _, err := net.SplitHostPort(d.Listen); d.Listen != "" && err != nil {
		r.fail(Listen, "expected host:port, such as %s, got %q", DefaultListen, d.Listen)
	}
	return d, r.err()
}
