package setup

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

func TestTheDirectoryRecordPutsTheAgentInCompletion(t *testing.T) {
	env := newEnv(t)
	env.Relay.Seed(env.Agent.Sign(nostr.Event{Kind: nostr.KindAgentRecord,
		Content: `{"respond_to":"owner-only","channel_add_policy":"owner_only","future":{"big":12345678901234567890}}`}))
	env.AddChannelWith("DM", "dm", env.Owner)
	env.Relay.Archive(env.AddChannelWith("old", "stream", env.Owner))
	env.StartRelayMode()
	check.Eventually(t, "the record", func() bool { return env.Posts.DirectoryRecord().RespondTo == "allowlist" })
	if r := env.Posts.DirectoryRecord(); !slices.Equal(r.Channels, []nostr.ChannelID{env.Channel.ID}) || !slices.Equal(r.Allowlist, []nostr.PubKey{env.Owner.Public()}) {
		t.Errorf("the record is %+v", r)
	}
	check.Contains(t, env.Posts.Current(nostr.KindAgentRecord), `"channel_add_policy":"owner_only"`, `"future":{"big":12345678901234567890}`)
	if profile := env.Posts.OfKind(nostr.KindProfile)[0]; profile.Owner() != env.Owner.Public() {
		t.Errorf("the profile's tags are %v", profile.Tags)
	}
}

func TestTheRecordOffersTheAgentToThoseWhomTheGateAdmits(t *testing.T) {
	env := newEnv(t)
	friend := nostr.GenerateKey().Public()
	env.Vars["BUZZ_ACP_RESPOND_TO_ALLOWLIST"] = friend.Npub()
	for gate, want := range map[string][]nostr.PubKey{"allowlist": {env.Owner.Public(), friend}, "owner-only": {env.Owner.Public()}, "nobody": {}} {
		env.Vars["BUZZ_ACP_RESPOND_TO"] = gate
		env.MustRun("", "profile")
		if r := env.Posts.DirectoryRecord(); r.RespondTo != "allowlist" || !slices.Equal(r.Allowlist, want) {
			t.Errorf("%s gives %+v", gate, r)
		}
	}
	env.Vars["BUZZ_ACP_RESPOND_TO"] = "anyone"
	env.MustRun("", "profile")
	check.Contains(t, env.Posts.Current(nostr.KindAgentRecord), `"respond_to":"anyone"`)
}

func TestAnUnchangedProfileIsNotPublishedAgain(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Skills: []hermestest.Skill{{Name: "deploy"}}}})
	env.WriteFile("skills/ops/triage/SKILL.md", "\uFEFF---\r\nname: triage\r\ndescription: >\r\n  Sorts\r\n  alerts.\r\n---\r\nBody")
	env.Vars["BUZZ_SKILLS_DIR"], env.Vars["BUZZ_AGENT_ABOUT"] = "~/skills", "Keeps <ops> & on-call calm.\n\nAsk away."
	check.Contains(t, env.MustRun("", "profile").Stdout, "The profile was published.", "The directory record was published.")
	if about := testenv.Decode[struct{ About string }](t, env.Posts.Current(nostr.KindProfile)).About; about != "Keeps <ops> & on-call calm.\n\nAsk away." {
		t.Errorf("about is %q", about)
	}
	check.Contains(t, env.MustRun("", "profile").Stdout, "The profile is up to date.", "The directory record is up to date.")
	env.Hermes.SetFault(func(*http.Request) hermestest.Fault { return hermestest.Fault{Status: http.StatusBadGateway} })
	env.MustRun("", "profile")
	for _, kind := range []nostr.Kind{nostr.KindProfile, nostr.KindAgentRecord} {
		if n := len(env.Relay.History(env.Posts.Filter(kind))); n != 1 {
			t.Errorf("kind %d was published %d times", kind, n)
		}
	}
}

func TestTheOwnersProfileFieldsSurvive(t *testing.T) {
	env := newEnv(t)
	kept := []string{`"display_name":"Atlas"`, `"picture":"https://example.invalid/a.png"`, `"nip05":"atlas@example.invalid"`}
	env.Relay.Seed(env.Agent.Sign(nostr.Event{Kind: nostr.KindProfile, Content: `{"about":"Ask about deploys.",` + strings.Join(kept, ",") + "}"}))
	for _, handle := range []string{"", "ops", "oncall"} {
		env.Vars["BUZZ_AGENT_HANDLE"] = handle
		env.MustRun("", "profile")
		check.Contains(t, env.Posts.Current(nostr.KindProfile), append(kept, `"about":"Ask about deploys.`, `"bot":true`)...)
	}
	check.Contains(t, env.Posts.Current(nostr.KindProfile), `"name":"oncall"`)
}

func TestANewHandleRenamesAnAgentThatTheOwnerHasNotNamed(t *testing.T) {
	env := newEnv(t)
	env.MustRun("", "profile")
	env.Vars["BUZZ_AGENT_HANDLE"] = "Atlas"
	env.MustRun("", "profile")
	check.Contains(t, env.Posts.Current(nostr.KindProfile), `"display_name":"Atlas"`, `"name":"Atlas"`)
	check.Contains(t, env.Posts.Current(nostr.KindAgentRecord), `"name":"Atlas"`)
}

func TestTheIntroductionGoesToTheOnlyOrTheNamedChannel(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Skills: []hermestest.Skill{{Name: "deploy", Description: "Ships a release."}}}})
	env.MustRun("", "profile", "--intro")
	other := env.AddChannelWith("other", "stream", env.Owner)
	check.Contains(t, env.WantExit(2, "", "profile", "--intro").Stderr, "--channel")
	check.Contains(t, env.WantExit(2, "", "profile", "--channel", "other").Stderr, "--intro")
	env.MustRun("", "profile", "--intro", "--channel", "other")
	said := env.Posts.Messages()
	if len(said) != 2 || said[0].Channel() != env.Channel.ID || said[1].Channel() != other {
		t.Fatalf("it said %v", said)
	}
	check.Contains(t, said[0].Content, "Mention @Hermes", "**deploy**: Ships a release.")
}
