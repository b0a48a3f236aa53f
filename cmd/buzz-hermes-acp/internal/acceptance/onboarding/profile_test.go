package onboarding_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

type record struct {
	Name      string            `json:"name"`
	Channels  []nostr.ChannelID `json:"channel_ids"`
	RespondTo string            `json:"respond_to"`
	Allowlist []nostr.PubKey    `json:"respond_to_allowlist"`
}

// content returns that of the agent's replaceable event, or an empty object.
func (s stage) content(kind nostr.Kind) string {
	if events := s.Relay.Events(s.ours(kind)); len(events) > 0 {
		return events[0].Content
	}
	return "{}"
}

func (s stage) record() record { return decode[record](s.T, s.content(nostr.KindAgentRecord)) }

func TestTheDirectoryRecordPutsTheAgentInCompletion(t *testing.T) {
	s := plainStage(t)
	s.Relay.Seed(s.Agent.Sign(nostr.Event{Kind: nostr.KindAgentRecord,
		Content: `{"respond_to":"owner-only","channel_add_policy":"owner_only","future":{"big":12345678901234567890}}`}))
	s.room("DM", "dm", s.Owner)
	s.Relay.Archive(s.room("old", "stream", s.Owner))
	s.connect()
	s.Eventually("the record", func() bool { return s.record().RespondTo == "allowlist" })
	if r := s.record(); !slices.Equal(r.Channels, []nostr.ChannelID{s.Channel}) || !slices.Equal(r.Allowlist, []nostr.PubKey{s.Owner.Public()}) {
		t.Errorf("the record is %+v", r)
	}
	contains(t, s.content(nostr.KindAgentRecord), `"channel_add_policy":"owner_only"`, `"future":{"big":12345678901234567890}`)
	if profile := s.Relay.Events(s.ours(nostr.KindProfile))[0]; profile.Owner() != s.Owner.Public() {
		t.Errorf("the profile's tags are %v", profile.Tags)
	}
}

func TestTheRecordOffersTheAgentToThoseWhomTheGateAdmits(t *testing.T) {
	s := plainStage(t)
	friend := nostr.GenerateKey().Public()
	s.Env["BUZZ_ACP_RESPOND_TO_ALLOWLIST"] = friend.Npub()
	for gate, want := range map[string][]nostr.PubKey{"allowlist": {s.Owner.Public(), friend}, "owner-only": {s.Owner.Public()}, "nobody": {}} {
		s.Env["BUZZ_ACP_RESPOND_TO"] = gate
		s.succeed("", "profile")
		if r := s.record(); r.RespondTo != "allowlist" || !slices.Equal(r.Allowlist, want) {
			t.Errorf("%s gives %+v", gate, r)
		}
	}
	s.Env["BUZZ_ACP_RESPOND_TO"] = "anyone"
	s.succeed("", "profile")
	contains(t, s.content(nostr.KindAgentRecord), `"respond_to":"anyone"`)
}

func TestAnUnchangedProfileIsNotPublishedAgain(t *testing.T) {
	s := newStage(t, hermestest.Options{Skills: []hermestest.Skill{{Name: "deploy"}}}, relaytest.Options{})
	s.write("skills/ops/triage/SKILL.md", "\uFEFF---\r\nname: triage\r\ndescription: >\r\n  Sorts\r\n  alerts.\r\n---\r\nBody")
	s.Env["BUZZ_SKILLS_DIR"], s.Env["BUZZ_AGENT_INSTRUCTION"] = "~/skills", "Keeps <ops> & on-call calm.\n\nThe rest is private."
	contains(t, s.succeed("", "profile").Stdout, "The profile was published.", "The directory record was published.")
	if about := decode[struct{ About string }](t, s.content(nostr.KindProfile)).About; about != "Keeps <ops> & on-call calm.\n\nSkills: triage, deploy" {
		t.Errorf("about is %q", about)
	}
	contains(t, s.succeed("", "profile").Stdout, "The profile is up to date.", "The directory record is up to date.")
	s.Hermes.SetFault(func(*http.Request) hermestest.Fault { return hermestest.Fault{Status: http.StatusBadGateway} })
	s.succeed("", "profile") // its skills are unknown now, not gone
	for _, kind := range []nostr.Kind{nostr.KindProfile, nostr.KindAgentRecord} {
		if n := len(s.Relay.History(s.ours(kind))); n != 1 {
			t.Errorf("kind %d was published %d times", kind, n)
		}
	}
}

func TestTheOwnersProfileFieldsSurvive(t *testing.T) {
	s := plainStage(t)
	kept := []string{`"display_name":"Atlas"`, `"picture":"https://example.invalid/a.png"`, `"nip05":"atlas@example.invalid"`}
	s.Relay.Seed(s.Agent.Sign(nostr.Event{Kind: nostr.KindProfile, Content: `{"about":"Ask about deploys.",` + strings.Join(kept, ",") + "}"}))
	for _, handle := range []string{"", "ops", "oncall"} {
		s.Env["BUZZ_AGENT_HANDLE"] = handle
		s.succeed("", "profile")
		contains(t, s.content(nostr.KindProfile), append(kept, `"about":"Ask about deploys.`, `"bot":true`)...)
	}
	contains(t, s.content(nostr.KindProfile), `"name":"oncall"`)
}

func TestANewHandleRenamesAnAgentThatTheOwnerHasNotNamed(t *testing.T) {
	s := plainStage(t)
	s.succeed("", "profile")
	s.Env["BUZZ_AGENT_HANDLE"] = "Atlas"
	s.succeed("", "profile")
	contains(t, s.content(nostr.KindProfile), `"display_name":"Atlas"`, `"name":"Atlas"`)
	contains(t, s.content(nostr.KindAgentRecord), `"name":"Atlas"`)
}

func TestTheIntroductionGoesToTheOnlyOrTheNamedChannel(t *testing.T) {
	s := newStage(t, hermestest.Options{Skills: []hermestest.Skill{{Name: "deploy", Description: "Ships a release."}}}, relaytest.Options{})
	s.succeed("", "profile", "--intro")
	other := s.room("other", "stream", s.Owner)
	contains(t, s.exits(2, "", "profile", "--intro").Stderr, "--channel")
	contains(t, s.exits(2, "", "profile", "--channel", "other").Stderr, "--intro")
	s.succeed("", "profile", "--intro", "--channel", "other")
	said := s.Relay.Events(s.Said())
	if len(said) != 2 || said[0].Channel() != s.Channel || said[1].Channel() != other {
		t.Fatalf("it said %v", said)
	}
	contains(t, said[0].Content, "Mention @Hermes", "**deploy**: Ships a release.")
}
