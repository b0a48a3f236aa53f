package app

import (
	"context"
	"errors"
	"slices"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/channel"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/listen"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/profile"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/federated"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/tools"
	"buzz-hermes-acp/tools/channeltools"
)

// DefaultName is the name of an agent that has neither a profile nor a configured handle.
const DefaultName = "Hermes"

// Agent is a Buzz agent, with the settings and the clients that it was built from.
type Agent struct {
	*buzz.Agent
	Settings settings.Buzz
	Relay    *relay.Client // nil if there is no key
	Store    *store.Store
	// Assertions is nil unless an identity adapter is set.
	Assertions relay.Identity

	persona string
	warner  *grantWarner // nil unless there is a grant, and an owner to tell
}

// Agent builds the agent. Set signals in the one process that should show typing, 👀, activity and hires.
func (a *App) Agent(s settings.Buzz, signals bool) *Agent {
	s.Rights.Siblings = a.roster.SiblingsOf(s)
	agent, state := &Agent{Settings: s, persona: a.Core.Instruction}, "agent-keyless"
	if s.Federation.URL != "" {
		assertions := federated.New(federated.Options{
			Adapter: a.Adapter(s), RelayURL: s.RelayURL, LoginCommand: a.Source.LoginCommand(), Secrets: a.changing, Log: a.Log,
			Grant: func() (federated.Grant, error) {
				grant, _, err := s.Federation.Grant()
				return grant, err
			},
		})
		a.OnClose(assertions.Close)
		agent.Assertions = assertions
	}
	if s.Key != nil {
		agent.Relay = relay.New(relay.Options{
			URL: s.RelayURL, Key: s.Key, Auth: s.Auth, Identity: agent.Assertions, HTTP: a.HTTP, Log: a.Log, Unpaced: !s.Pace, Owners: a.owners,
		})
		a.OnClose(agent.Relay.Close)
		state = message.StateName(s.Key.Public(), s.RelayURL)
	}
	agent.Store = a.store(state)
	opts := buzz.Options{
		Runtime: a.runtime(agent.Store, s.Publish), Store: agent.Store, Key: s.Key, Relay: agent.Relay, Auth: s.Auth,
		Handle: s.Handle, DefaultName: DefaultName, HearAll: s.Intake.HearAll,
		Owner: s.Owner, Rights: s.Rights, Approvers: s.Approvers, Group: s.Group, StreamOnly: !s.Publish, ChannelScope: s.ChannelScope,
		ReplyAtTop: s.ReplyAtTop, Heard: s.Channels, Activity: signals && s.Activity,
		Signals: signals, HearsDeletions: signals, MaxHops: s.MaxHops, Transcriber: a.Transcriber(), ToolTokens: s.ToolTokens && a.Core.Provider == nil,
		TurnsAhead: s.TurnsAhead,
		MaxWait:    s.MaxWait, ApprovalTimeout: s.ApprovalTimeout, Progress: s.Progress, SharedQuota: s.SharedQuota, UnderHarness: s.UnderHarness, Log: a.Log,
	}
	if a.Core.Provider != nil {
		opts.Tools = func(client *channel.Client) runtime.Toolbox {
			return Toolbox(func(context.Context) ([]*tools.Tool, error) { return channeltools.Bound(client), nil })
		}
	} else {
		opts.CheckBackend = turnGuard{source: a.Source, agent: s, finder: a.finder, backend: a.Hermes()}.check
	}
	if s.Rights.Guests {
		opts.Guests = a.guests(agent.Store, s.Guests)
	}
	if s.Hires.URL != "" && signals {
		opts.Hires = &buzz.Hires{Daemon: a.ARC402(s.Hires), Channel: s.Hires.Channel}
	}
	agent.Agent = buzz.New(opts)
	if s.Federation.URL != "" && s.Owner != "" && s.Publish {
		agent.warner = &grantWarner{agent: agent.Agent, federation: s.Federation, loginCommand: a.Source.LoginCommand(), log: a.Log}
	}
	return agent
}

// ARC402 returns a client of the daemon that the settings name.
func (a *App) ARC402(s settings.Hires) *arc402.Client {
	return &arc402.Client{URL: s.URL, Dir: s.Dir, HTTP: a.HTTP}
}

// ActiveChannels returns the channels in which the relay command would receive messages now.
func (a *Agent) ActiveChannels(ctx context.Context) ([]directory.Channel, error) {
	group := a.Settings.Group
	if group != "" {
		readable, err := listen.CanHear(ctx, a.Relay, group)
		if !readable {
			return nil, err
		}
	}
	return listen.Channels(ctx, a.Directory, group, a.Settings.Channels)
}

// IsPlainRelay reports whether err only says that the relay keeps no directory records. That is
// expected of a plain NIP-29 relay, which the settings announce by naming a group.
func (a *Agent) IsPlainRelay(err error) bool {
	return a.Settings.Group != "" && errors.Is(err, profile.ErrNoRecords)
}

// WantedProfile returns the profile that the settings describe. It offers the agent to the people
// who may ask it. With a team that is everybody, since a list would publish who is in a private channel.
func (a *Agent) WantedProfile() profile.Profile {
	s, policy := a.Settings, a.Settings.Rights
	p := profile.Profile{
		Handle: s.Handle, Picture: s.Picture, About: s.About, Persona: a.persona,
		Anyone: policy.Audience == rights.Anyone || policy.Tiered() && policy.Audience != rights.Nobody, RecordOnly: !s.Intake.PublishProfile,
	}
	if s.Owner != "" {
		p.Allowed = []nostr.PubKey{s.Owner}
	}
	switch policy.Audience {
	case rights.Allowlist:
		others := slices.DeleteFunc(slices.Clone(policy.Allow), func(k nostr.PubKey) bool { return k == s.Owner })
		p.Allowed = append(p.Allowed, others...)
	case rights.Nobody:
		p.Allowed = []nostr.PubKey{}
	}
	return p
}

// SyncProfile publishes whatever differs from [Agent.WantedProfile].
func (a *Agent) SyncProfile(ctx context.Context, channels []directory.Channel) error {
	_, err := a.Profile.Publish(ctx, a.WantedProfile(), channels)
	if a.IsPlainRelay(err) {
		return nil
	}
	return err
}

// OpenOwnerDM gives the owner a direct message with the agent, unless there is one among its channels.
// A plain NIP-29 relay has no direct messages.
func (a *Agent) OpenOwnerDM(ctx context.Context, channels []directory.Channel) {
	if s := a.Settings; s.Owner != "" && s.Group == "" && s.Rights.Audience != rights.Nobody {
		a.Profile.OpenOwnerDM(ctx, s.Owner, channels)
	}
}
