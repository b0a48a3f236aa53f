// Package rig sets the scene in which tests, the demo and the benchmark run the real binary.
// It is never linked into that binary.
package rig

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/acp/harness/harnesstest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// Persona is what the played harness gives as the agent's own instructions.
const Persona = "You are Hermes, the team's operations assistant."

// Binary returns the program named by BUZZ_HERMES_BIN, or else builds it into dir.
func Binary(dir string) (string, error) {
	if bin := os.Getenv("BUZZ_HERMES_BIN"); bin != "" {
		return filepath.Abs(bin)
	}
	bin := filepath.Join(dir, "buzz-hermes-acp.exe") // the ending is needed on Windows and harmless elsewhere
	if out, err := exec.Command("go", "build", "-o", bin, "buzz-hermes-acp/cmd/buzz-hermes-acp").CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return bin, nil
}

// Hermes is a fake or a real one.
type Hermes interface {
	URL() string
	Key() string
}

// Scene is an agent, its owner and a channel that holds both, on a relay in memory.
type Scene struct {
	Bin, Dir     string
	Relay        *relaytest.Relay
	Owner, Agent *nostr.SecretKey
	Channel      nostr.ChannelID
	// Env is the whole environment of every command, and may be changed between them.
	Env map[string]string
}

// New sets a scene in dir, which becomes the commands' home. The caller closes Scene.Relay.
func New(bin, dir string, hermes Hermes, opts relaytest.Options) (*Scene, error) {
	s := &Scene{Bin: bin, Dir: dir, Relay: relaytest.Start(opts), Owner: nostr.GenerateKey(), Agent: nostr.GenerateKey()}
	s.Channel = s.Relay.AddChannel(relaytest.Channel{Name: "ops", Members: []nostr.PubKey{s.Owner.Public()}, Bots: []nostr.PubKey{s.Agent.Public()}})
	s.Name(s.Owner, "Owner")
	tag, err := s.Owner.Attest(s.Agent.Public(), "")
	s.Env = Home(dir)
	maps.Copy(s.Env, map[string]string{
		"BUZZ_HERMES_URL": hermes.URL(), "BUZZ_HERMES_API_KEY": hermes.Key(), "BUZZ_HERMES_STATE_DIR": filepath.Join(dir, "state"),
		"BUZZ_RELAY_URL": s.Relay.URL(), "BUZZ_PRIVATE_KEY": s.Agent.Nsec(), "BUZZ_AUTH_TAG": tag.String(),
	})
	return s, err
}

// Home returns an environment with no settings, whose home is dir.
func Home(dir string) map[string]string {
	return map[string]string{
		"HOME": dir, "USERPROFILE": dir, "AppData": filepath.Join(dir, ".config"), "LocalAppData": filepath.Join(dir, ".local"),
		"SystemRoot": os.Getenv("SystemRoot"),
	}
}

// Name gives a key a profile.
func (s *Scene) Name(key *nostr.SecretKey, name string) {
	s.Relay.Seed(key.Sign(nostr.Event{Kind: nostr.KindProfile, Content: fmt.Sprintf(`{"display_name":%q}`, name)}))
}

// Command returns the program with the scene's environment, to be run in its directory.
func (s *Scene) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.Bin, args...)
	cmd.Dir = s.Dir
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		cmd.Env = append(cmd.Env, name+"="+s.Env[name])
	}
	return cmd
}

// Message returns an unsigned message in a channel: in the thread of root, unless that is "".
func Message(channel nostr.ChannelID, root nostr.ID, text string, mentions ...nostr.PubKey) nostr.Event {
	e := nostr.Event{Kind: nostr.KindMessage, Content: text, Tags: append(nostr.Tags{{"h", string(channel)}}, nostr.Thread{Root: root, Parent: root}.Tags()...)}
	for _, key := range mentions {
		e.Tags = append(e.Tags, nostr.Tag{"p", string(key)})
	}
	return e
}

// Mention has the owner mention the agent in the scene's channel.
func (s *Scene) Mention(root nostr.ID, text string) (nostr.Event, error) {
	return s.Relay.Post(s.Owner, Message(s.Channel, root, text, s.Agent.Public()))
}

// Said is the filter for the agent's messages, in any channel.
func (s *Scene) Said() nostr.Filter {
	return nostr.Filter{Kinds: nostr.MessageKinds(), Authors: []nostr.PubKey{s.Agent.Public()}}
}

// Copy is one process of the harness's pool, with an open session.
type Copy struct {
	*acptest.Client
	Cmd     *exec.Cmd
	Session string
}

// Harness starts cmd and shakes hands with it as buzz-acp does.
func Harness(ctx context.Context, cmd *exec.Cmd) (*Copy, error) {
	client, err := acptest.Spawn(cmd)
	if err != nil {
		return nil, err
	}
	c := &Copy{Client: client, Cmd: cmd}
	if err = client.InitHarness(ctx); err == nil {
		c.Session, err = client.NewSession(ctx, harnesstest.SystemPrompt(true, Persona))
	}
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return c, nil
}

// Offer sends the prompt that the harness builds for events of a named channel.
func (c *Copy) Offer(events ...nostr.Event) *acptest.Pending {
	return c.StartPrompt(c.Session, harnesstest.Batch{Tagged: true, ChannelName: "ops", Events: events}.Blocks()...)
}
