package runtime

import (
	"regexp"
	"testing"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime/store"
)

func TestAnyIDComesBackFromANameThatHermesAccepts(t *testing.T) {
	accepted := regexp.MustCompile(`^[\w-]+(\.\d+)?$`)
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.OneOf(rapid.StringN(1, 40, 60), rapid.StringMatching(`[a._%/:1]{1,9}`)).Draw(t, "id")
		name := listedName{ConversationID(id), rapid.Int64Min(0).Draw(t, "generation")}
		session, fits := name.session()
		if got, ok := parseListedName(session); !fits || !ok || got != name || !accepted.MatchString(string(session)) {
			t.Fatalf("%+v is spelled %q, and read as %+v", name, session, got)
		}
	})
}

func TestNoOtherSessionIsTakenForAListedOne(t *testing.T) {
	const thread = "agent-1/root/channel"
	for _, session := range []SessionID{
		store.SessionNamedAfter(thread), randomSession(), "cron_1_20270101_000000", "api_1_a", "buzz-chat-", "buzz-chat-a.b", "buzz-chat-a.-1", "buzz-chat-_61",
	} {
		if name, ok := parseListedName(session); ok || (HostedSession{Session: session}).holds(thread) {
			t.Errorf("%q is taken for %+v", session, name)
		}
	}
}
