package buzz

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
)

func requestSaying(text string) []message.Request {
	return []message.Request{{Event: nostr.Event{Content: text}}}
}

func TestSilenceMarkersAreNotPostedAndAnswersAre(t *testing.T) {
	const same = "the answer as it is"
	for answer, want := range map[string]string{
		"[SILENT]": "", "SILENT": "", "NO REPLY.": "", "no_reply": "", `NO\_REPLY`: "", `\[Silent\]`: "", "【silent】。": "", "［ＳＩＬＥＮＴ］": "",
		"```text\n[SILENT]\n```": "", "> **[no reply]**": "", "[SILENT]\n[SILENT]": "",

		"Deployed.\n\n[SILENT]": "Deployed.", "`NO_REPLY`\nDeployed.": "Deployed.", "One.\n**[silent]**\nTwo.": "One.\nTwo.", "SILENT\n\nDeployed.": "Deployed.",
		"[SILENT] No changes.": "No changes.", "Deployed. NO_REPLY": "Deployed.",
		"Deployed.[SILENT]": "Deployed.", "It is 4. NO_REPLY": "It is 4.", "好了。NO_REPLY": "好了。", "Deployed.\nNO REPLY": "Deployed.", "OK\n\nSILENT": "OK",

		"Silent.": same, "No reply.": same, "No reply yet from Ann.": same, "I answer [SILENT] then.": same, "[SILENT] is the marker.": same,
		"Write this:\n\n`[SILENT]`": same, "Markers\n- [SILENT]\n- NO_REPLY": same, "Like so\n```\n[SILENT]\n```": same, "So\n\n    NO_REPLY": same,
		"LOUD\nSILENT\nOFF": same, "The fan\nSilent": same, "noreply": same, "So\n```\nx. NO_REPLY": same,
		"They are:\n[SILENT]\nNO_REPLY": same, "Markers\n1. [SILENT]\n2. NO_REPLY": same, "Use a marker, e.g. [SILENT]": same,
		"ENLIST\nTINSEL\nSILENT": same, "SILENT\nLOUD": same,
	} {
		if want == same {
			want = answer
		}
		check.Equal(t, answer, withoutSilence(answer, requestSaying("How is the fan?"), false), want)
	}
}

func TestPlainWordsAreSilenceUnlessSomethingWasAsked(t *testing.T) {
	for request, want := range map[string]string{"thanks!": "", "FYI, this is done": "", "@Hermes translate leise": "Silent.", "风扇怎么样？": "Silent."} {
		check.Equal(t, request, withoutSilence("Silent.", requestSaying(request), false), want)
	}
}

func TestPlainWordsAfterAnOrderAreItsResult(t *testing.T) {
	for _, request := range []string{
		"@Hermes check if Ann has answered", "Ann was mailed on Monday. Please look in the inbox.", "ping the gateway", "Describe the fan in a word",
		"I need to know whether she wrote back", "mail her, and let me know", "can you try the port", "@Hermes find out",
	} {
		check.Equal(t, request, withoutSilence("No reply.", requestSaying(request), false), "No reply.")
		check.Equal(t, request, withoutSilence("NO_REPLY", requestSaying(request), false), "")
	}
	for _, remark := range []string{"thanks for the check", "looks good", "checked, all fine", "ok. Testing is done"} {
		check.Equal(t, remark, withoutSilence("No reply.", requestSaying(remark), false), "")
	}
}

func TestPlainWordsAfterToolsAreTheirResult(t *testing.T) {
	for tool, want := range map[string]string{"terminal": "No reply.", "memory": ""} {
		var r report
		r.observe(runtime.ToolCall{Name: tool})
		order := requestSaying("frag mal beim Server an")
		check.Equal(t, tool, withoutSilence("No reply.", order, r.worked.Load()), want)
		check.Equal(t, "a marker", withoutSilence("[SILENT]", order, r.worked.Load()), "")
	}
}

func TestAnyDressedMarkerIsSilenceAndNeverCostsAnAnswer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "part") }
		word, mark := pick("[SILENT]", "NO_REPLY", "【SILENT】"), pick("", "*", "**", "_", "`", `"`)
		marker := mark + pick(word, strings.ToLower(word)) + mark + pick("", ".", "。", "!")
		answer := rapid.StringMatching(`[A-Z][a-z]{1,4}( [a-z]{1,4}){1,5}\.`).Draw(t, "answer")
		for text, want := range map[string]string{
			marker: "", markdown.Fence(marker, ""): "", marker + "\n" + answer: answer, answer + "\n\n" + marker + "\n": answer,
			"Say " + marker + " then": "Say " + marker + " then",
		} {
			check.Equal(t, text, withoutSilence(text, requestSaying("Well?"), false), want)
		}
	})
}
