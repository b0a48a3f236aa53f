package settings

import (
	"cmp"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/buzz/status"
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

// Buzz holds the settings of an agent in Buzz.
type Buzz struct {
	RelayURL string
	Identity
	Auth       *nostr.Attestation
	Owner      nostr.PubKey
	Federation Federation
	// Rights is the zero value under the harness, unless a team or guests are set.
	Rights          rights.Policy
	Approvers       []nostr.PubKey
	ApprovalTimeout time.Duration
	MaxWait         time.Duration
	Publish         bool
	ChannelScope    bool
	ReplyAtTop      bool
	Channels        directory.Selection
	MaxHops         int
	Home            string
	Handle, Picture string
	About           string
	ToolTokens      bool // Hermes is offered our tools over MCP
	Group           nostr.ChannelID
	MaxTurns        int
	TurnsAhead      int
	Pace            bool
	Progress        status.Mode
	Activity        bool
	Intake          Intake // set only by [Source.Standalone]
	Hires           Hires  // set only by [Source.Standalone]
	Guests          Guests
	// GuardKey refuses a Hermes that can read the key. It is false if the owner has accepted that, and
	// under the harness, whose own environment holds the key.
	GuardKey bool
	// SharedQuota says that the relay has its default quotas, and that processes which do not pace themselves share them.
	SharedQuota bool
	// UnderHarness says that the process is one of the harness's.
	UnderHarness bool
}

// Buzz reads an agent's settings. Under the harness, the key, the owner and the relay come from the
// environment alone, since a saved identity would answer in another agent's name.
// Its error is [Problems].
func (s Source) Buzz(underHarness bool) (Buzz, error) {
	r := s.reader()
	b := s.behaviour(r)
	if len(b.Channels) > 0 && b.Group != "" && !underHarness {
		r.fail("BUZZ_HERMES_CHANNELS", "is set together with BUZZ_GROUP_ID, which names the only channel; keep one")
	}
	url, before := r.text(RelayURL), len(r.problems)
	if underHarness {
		r.layers = []Values{s.harnessEnv()}
		url, b.Key = cmp.Or(r.text(RelayURL), harnessRelay), r.key(PrivateKey)
		if b.Key == nil && b.Publish && len(r.problems) == before {
			r.fail(PrivateKey, "is not set, so there is no key to answer with; give it to buzz-acp in its environment, not as a flag")
		}
	} else {
		b.Identity, b.GuardKey = r.identity(), !r.flag(SameUser)
		if b.Key == nil && len(r.problems) == before {
			r.fail(PrivateKey, "is not set and there is no %s; run `%s init` or `%[2]s identity`", b.File, Program)
		}
		b.Publish = true // nothing else would post
	}
	var err error
	if url == "" {
		r.fail(RelayURL, "is not set; run `%s init`", Program)
	} else if b.RelayURL, err = relay.NormalizeURL(url); err != nil {
		r.fail(RelayURL, "%v", err)
	}
	r.owner(&b)
	b.Federation = s.federation(r, b)
	if underHarness && b.Rights.Tiered() {
		r.harnessRights(&b)
	}
	return b, r.err()
}

// CheckBehaviour returns what is wrong with the settings that say how an agent behaves, as [Problems].
func (s Source) CheckBehaviour() error {
	r := s.reader()
	s.behaviour(r)
	return r.err()
}

// behaviour reads the settings that are the same with and without the harness: all but who the agent is and where it connects.
func (s Source) behaviour(r *reader) Buzz {
	b := Buzz{
		Approvers: r.keys("BUZZ_HERMES_APPROVERS"), ApprovalTimeout: r.duration("BUZZ_HERMES_APPROVAL_TIMEOUT"),
		MaxWait: r.durationOrZero("BUZZ_HERMES_WAIT"), Publish: r.flag("BUZZ_HERMES_PUBLISH"), ChannelScope: r.oneOf("BUZZ_HERMES_SCOPE", "thread", "channel") == "channel",
		MaxHops: r.number("BUZZ_HERMES_MAX_AGENT_HOPS", 0), Home: r.text(Home),
		Handle: NormalizeHandle(r.text(Handle)), Picture: expand(r.text(Picture)), About: r.text("BUZZ_AGENT_ABOUT"),
		Progress:   status.Mode(r.oneOf("BUZZ_HERMES_PROGRESS", string(status.Full), string(status.Brief), string(status.Off))),
		ToolTokens: r.secret(MCPToken) != "", Activity: r.flag("BUZZ_HERMES_ACTIVITY"),
		MaxTurns: s.maxTurns(r), Pace: r.flag("BUZZ_HERMES_PACE"), Group: nostr.ChannelID(r.text("BUZZ_GROUP_ID")),
	}
	b.TurnsAhead = s.turnsAhead(r, b.MaxTurns)
	b.ReplyAtTop, b.Channels = r.oneOf("BUZZ_HERMES_REPLY", "thread", "top") == "top", directory.ParseSelection(r.text("BUZZ_HERMES_CHANNELS"))
	if len(b.Channels) == 0 && r.text("BUZZ_HERMES_CHANNELS") != "" {
		r.fail("BUZZ_HERMES_CHANNELS", "names no channel; give names or ids, with commas between them")
	}
	b.Guests = s.guests(r)
	b.Rights.Team, b.Rights.Guests = r.team(), b.Guests.URL != ""
	return b
}

// NormalizeHandle turns a pasted name into what people type after @.
func NormalizeHandle(text string) string {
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
			r.fail(AuthTag, "%v; the owner makes a new tag in Buzz, under Settings, Security, \"Authorize external identity\", "+
				"or with `%s attest <the agent's npub>`", err, Program)
		} else {
			b.Auth, b.Owner = &auth, auth.Owner
		}
	}
	if b.Approvers == nil && b.Owner != "" {
		b.Approvers = []nostr.PubKey{b.Owner}
	}
}

// Intake is what an agent with no harness needs to decide which messages are for it.
type Intake struct {
	HearAll        bool
	PublishProfile bool
}

// Standalone reads the settings of an agent that runs without the harness. If it will take
// requests, the settings must say who may make them. The error wraps [Problems].
func (s Source) Standalone(takesRequests bool) (Buzz, error) {
	b, buzzErr := s.Buzz(false)
	r := s.reader()
	b.Intake = Intake{HearAll: r.oneOf("BUZZ_REPLY_POLICY", "mention", "all") == "all", PublishProfile: r.flag("BUZZ_PUBLISH_PROFILE")}
	b.Hires = r.hires()
	r.standaloneRights(&b, takesRequests)
	return b, errors.Join(buzzErr, r.err())
}

// Endpoints are the HTTP listener's settings. An endpoint with no token is disabled.
type Endpoints struct {
	Listen                                       string // "" if not set
	WebhookToken, ACPToken, MCPToken, FilesToken string
}

// Endpoints reads the listener's settings. Its error is [Problems].
func (s Source) Endpoints() (Endpoints, error) {
	r := s.reader()
	var taken []string
	token := func(name Name) string {
		value := r.secret(name)
		if value != "" && len(value) < minToken {
			r.fail(name, "has %d characters and needs at least %d; try `openssl rand -hex 24`", len(value), minToken)
		} else if value != "" && slices.Contains(taken, value) {
			r.fail(name, "is the same as another endpoint's token, and would open both")
		}
		taken = append(taken, value)
		return value
	}
	e := Endpoints{r.text(Listen), token("BUZZ_HERMES_WEBHOOK_TOKEN"), token(ACPToken), token(MCPToken), token(FilesToken)}
	if e.Listen != "" && strings.Trim(e.Listen, "0123456789") == "" {
		e.Listen = "127.0.0.1:" + e.Listen
	}
	if _, _, err := net.SplitHostPort(e.Listen); e.Listen != "" && err != nil {
		r.fail(Listen, "expected host:port, such as %s, got %q", DefaultListen, e.Listen)
	}
	return e, r.err()
}
