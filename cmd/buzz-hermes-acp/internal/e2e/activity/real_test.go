//go:build e2e

package activity

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

// TestActivityOnRealHermes uses the relay at BUZZ_TEST_RELAY_URL, if that is set. With BUZZ_ACP_BIN it also
// plays the same turns under that harness, with its observer on, and compares the frames of the two.
func TestActivityOnRealHermes(t *testing.T) {
	hermes, url := testenv.StartRealHermes(t, hermestest.RealOptions{Script: script}), os.Getenv(relaytest.RealURLVariable)
	ours := newActivityEnv(t, testenv.Options{}, url)
	ours.UseRealHermes(hermes)
	ours.StartRelayMode()
	ours.wantDetails(ours.play())

	t.Run("compared with buzz-acp", func(t *testing.T) {
		if testenv.RealHarness() == "" {
			t.Skip("BUZZ_ACP_BIN does not name a buzz-acp binary")
		}
		theirs := newActivityEnv(t, testenv.Options{}, url)
		theirs.UseRealHermes(hermes)
		theirs.Vars["BUZZ_ACP_RELAY_OBSERVER"], theirs.Vars["BUZZ_ACP_AGENTS"] = "true", "1"
		theirs.StartRealHarness(1)
		theirs.play()
		for _, s := range []activityEnv{ours, theirs} {
			s.ask("sleep")
		}
		for _, s := range []activityEnv{ours, theirs} {
			s.view.Await("turn_liveness", 1)
			s.cancel()
			s.view.Await("turn_completed", 3)
		}
		compareEvents(t, ours, theirs)
		compareShapes(t, shapesIn(t, ours), shapesIn(t, theirs))
	})
}

func compareEvents(t *testing.T, envs ...activityEnv) {
	for _, s := range envs {
		for _, e := range s.view.Events() {
			check.Equal(t, "tags", e.Tags, nostr.Tags{{"p", string(s.Owner.Public())}, {"agent", string(s.Agent.Public())}, {"frame", "telemetry"}})
		}
		for _, frame := range s.view.Frames().Where("kind", "batch") {
			const outer = "[seq,timestamp,agentIndex,channelId,sessionId,turnId,startedAt]"
			events := frame.Get("payload.events").Array()
			check.Equal(t, "the fields of a batch", frame.Get(outer).Raw, events[len(events)-1].Get(outer).Raw)
		}
	}
}

// shape is a set of fields, each as its path and its type.
type shape map[string]bool

func (s shape) add(path string, value gjson.Result) {
	switch {
	case value.IsObject():
		for name, field := range value.Map() {
			s.add(path+"."+name, field)
		}
	case value.IsArray():
		for _, element := range value.Array() {
			s.add(path+"[]", element)
		}
	case value.IsBool():
		s[path+" Bool"] = true
	default:
		s[path+" "+value.Type.String()] = true
	}
}

// shapesIn returns the shape of the first entry of each sort that the owner has been sent.
func shapesIn(t *testing.T, s activityEnv) map[string]shape {
	shapes := map[string]shape{}
	for _, e := range s.view.Entries().Where("channelId", string(s.Channel.ID)) {
		_, err := time.Parse(time.RFC3339, e.Get("timestamp").Str)
		check.NoError(t, err)
		sort := e.Get("kind").Str
		if detail := cmp.Or(e.Get("payload.params.update.sessionUpdate").Str, e.Get("payload.method").Str); detail != "" {
			sort += " " + detail
		} else if e.Get("payload.result.stopReason").Exists() {
			sort += " result"
		}
		if shapes[sort] == nil {
			shapes[sort] = shape{}
			shapes[sort].add("", e)
		}
	}
	return shapes
}

// differences are the fields that only we (+) or only the harness of August 2026 (-) sends.
var differences = map[string][]string{
	// The fields that we add to a payload are those of Buzz 1.0.
	"turn_started":   {"+.payload.threadRootEventId String"},
	"control_result": {"+.payload.requestId String"},
	"turn_completed": {"+.payload.outcome String", "+.sessionId String", "+.startedAt String", "-.sessionId Null"},
	// The harness repeats what its agent answered.
	"acp_read result": {
		"-.payload.result._meta.usage.inputTokens Number", "-.payload.result._meta.usage.outputTokens Number", "-.payload.result._meta.usage.totalTokens Number",
	},
}

func compareShapes(t *testing.T, ours, theirs map[string]shape) {
	t.Log("only the harness sends", slices.DeleteFunc(slices.Sorted(maps.Keys(theirs)), func(sort string) bool { return ours[sort] != nil }))
	for _, sort := range []string{
		"turn_started", "session_resolved", "turn_liveness", "turn_completed", "control_result", "acp_write session/prompt",
		"acp_read agent_message_chunk", "acp_read tool_call", "acp_read result",
	} {
		var different []string
		for sign, pair := range map[string][2]shape{"+": {ours[sort], theirs[sort]}, "-": {theirs[sort], ours[sort]}} {
			for field := range pair[0] {
				if !pair[1][field] {
					different = append(different, sign+field)
				}
			}
		}
		slices.Sort(different)
		if len(ours[sort]) == 0 || !slices.Equal(different, differences[sort]) {
			t.Errorf("%s has %d fields, and differs in %q", sort, len(ours[sort]), different)
		}
	}
}
