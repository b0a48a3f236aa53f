// Package buzz is the teammate: it turns Nostr events into turns, and turns into signed replies.
// The harness, the relay listener and the webhook all feed it, so that each promise is kept once.
package buzz

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

const (
	defaultProgressAfter = 45 * time.Second
	// lookupPatience bounds a read from the relay. Without an answer, work goes on with less context.
	lookupPatience = 10 * time.Second
	// blipPatience rides out a hiccup of the relay, and delays a turn little in an outage.
	blipPatience = time.Second
)

// Options configure a [Teammate].
type Options struct {
	// Runtime must use the store that [StateName] names.
	Runtime *runtime.Runtime
	// Key and Relay may be nil only if Mute is set.
	Key   *nostr.SecretKey
	Relay *relay.Client
	Auth  *nostr.Attestation // may be nil
	// Name is what people type after @, where the agent's profile does not say.
	Name      string
	Owner     nostr.PubKey // "" if unknown
	Approvers []nostr.PubKey

	// Group is a channel that is known by its id even if the relay lists no members.
	Group nostr.ChannelID

	// Mute posts nothing, for a harness that posts the streamed text itself.
	Mute bool
	// ChannelScope gives a whole channel one conversation.
	ChannelScope bool
	// Signals shows 👀 and typing, which the harness otherwise does.
	Signals bool
	// MaxHops is how many agent-triggered turns may follow each other in a channel.
	MaxHops int
	// FilesDir is the one directory from which MEDIA: files are attached; "" for none.
	FilesDir string

	// Tools, if set, gives a backend that runs the tool loop the tools of one conversation.
	Tools func(*Desk) runtime.Toolbox
	// ToolTokens tells the model its conversation's token, for the tools that we offer over MCP.
	ToolTokens bool

	// ApprovalTimeout is how long a command waits for an approver, if the backend waits that long.
	ApprovalTimeout time.Duration
	// ProgressAfter is how long a turn runs before it shows progress; zero is 45 seconds.
	ProgressAfter time.Duration
	Log           *slog.Logger
}

// Teammate is one agent on one relay. It is safe for concurrent use, and any number of processes
// may run the same one over the same state.
type Teammate struct {
	opts  Options
	rt    *runtime.Runtime
	log   *slog.Logger
	self  nostr.PubKey
	state string // as StateName
	known *directory

	// These tell Run that there is work, or a letter, in the store.
	workWaits, letterWaits chan struct{}

	mu       sync.Mutex
	jobs     map[runtime.ConversationID]*job          // the turns that this process is answering
	sending  map[runtime.ConversationID]chan struct{} // closed when this process has emptied that lane
	attended map[runtime.ConversationID]int           // how many calls of Handle wait for it
}

// New returns a teammate. It does no I/O.
func New(opts Options) *Teammate {
	opts.ProgressAfter = cmp.Or(opts.ProgressAfter, defaultProgressAfter)
	t := &Teammate{
		rt: opts.Runtime, log: opts.Log, known: newDirectory(),
		workWaits: make(chan struct{}, 1), letterWaits: make(chan struct{}, 1),
		jobs: map[runtime.ConversationID]*job{}, sending: map[runtime.ConversationID]chan struct{}{},
		attended: map[runtime.ConversationID]int{},
	}
	if opts.Key != nil && opts.Relay != nil {
		t.self = opts.Key.Public()
		t.state = StateName(t.self, opts.Relay.URL())
	}
	opts.Approvers = slices.DeleteFunc(slices.Clone(opts.Approvers), func(k nostr.PubKey) bool { return k == t.self })
	t.opts = opts
	return t
}

// StateName names the state of one agent on one relay, which no other agent shares.
func StateName(agent nostr.PubKey, relayURL string) string {
	sum := sha256.Sum256([]byte(string(agent) + " " + relayURL))
	return "agent-" + hex.EncodeToString(sum[:12])
}

// Self returns the agent's key.
func (t *Teammate) Self() nostr.PubKey { return t.self }

func (t *Teammate) query(ctx context.Context, filters ...nostr.Filter) ([]nostr.Event, error) {
	if t.opts.Relay == nil {
		return nil, errors.New("no relay is configured")
	}
	ctx, cancel := context.WithTimeout(ctx, lookupPatience)
	defer cancel()
	return t.opts.Relay.Query(ctx, filters...)
}

// fetch returns an event of a channel, or nil if the relay has none.
func (t *Teammate) fetch(ctx context.Context, channel nostr.ChannelID, id nostr.ID) (*nostr.Event, error) {
	events, err := t.query(ctx, byID(channel, id))
	if len(events) == 0 {
		return nil, err
	}
	return &events[0], err
}

func byID(channel nostr.ChannelID, ids ...nostr.ID) nostr.Filter {
	return nostr.Filter{IDs: ids, Channels: []nostr.ChannelID{channel}}
}

// stored is what this package keeps in the store's opaque bodies. Their JSON is part of the
// state's format: a field may be added, but not renamed or given another meaning.
type stored interface{ mention | letter | sign }

func pack[T stored](v T) []byte {
	body, _ := json.Marshal(v) // these types always encode
	return body
}

// unpack reads what pack wrote. An absent body gives the zero value.
func unpack[T stored](body []byte) (v T) {
	_ = json.Unmarshal(body, &v)
	return v
}
