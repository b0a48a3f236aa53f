package harness

import (
	"testing"

	"buzz-hermes-acp/acp/harness/harnesstest"
	"buzz-hermes-acp/runtime/nostr"
)

func TestPersona(t *testing.T) {
	const all = "Be brief.\n\n## Team instructions\n\nShip.\n\n## Core memory\n\nI like tea.\n\n[Base]\nAnd buzz mem.\n\n" +
		"## Huddle instructions\n\nSpeak.\n\n## Channel canvas\n\nLast modified: today"
	const canvas = "Last modified: today\nRead it with: buzz canvas get --channel c"
	for name, c := range map[string]struct{ in, want string }{
		"no sections": {" Be brief.\n\n[Base]\nkept\n", " Be brief.\n\n[Base]\nkept\n"},
		"base only":   {harnesstest.SystemPrompt(false, ""), ""},
		"brackets": {harnesstest.SystemPrompt(false, "Be brief.") + "\n\n[Team Instructions]\nShip.\n\n[Agent Memory — core]\n" +
			"I like tea.\n\n[Base]\nAnd buzz mem.\n\n[Huddle Instructions]\nSpeak.\n\n[Channel Canvas]\n" + canvas, all},
		"tags": {harnesstest.SystemPrompt(true, "Be brief.") + "\n\n<team-instructions>\nShip.\n</team-instructions>\n\n<core-memory>\n" +
			"I like tea.\n\n[Base]\nAnd buzz mem.\n</core-memory>\n\n<huddle-instructions>\nSpeak.\n</huddle-instructions>\n\n" +
			"<channel-canvas>\n" + canvas + "\n</channel-canvas>", all},
		"closing tag in body": {harnesstest.SystemPrompt(true, "a\n</agent-instructions>\n\nb"), "a\n</agent-instructions>\n\nb"},
		"empty memory":        {"[System]\nHi.\n\n[Agent Memory — core]\nNo core memory found. Try `buzz mem set`.", "Hi."},
		"unknown section":     {"<base>\nb\n</base>\n\n<mood>\ncalm\n</mood>", "<mood>\ncalm\n</mood>"},
	} {
		if got := Persona(c.in); got != c.want {
			t.Errorf("%s: got %.300q, want %q", name, got, c.want)
		}
	}
}

func TestStandingBlocksGiveThePersona(t *testing.T) {
	b := harnesstest.Batch{Events: []nostr.Event{message("hi")}}
	p := roundTrip(t, b, "[Base]\nUse the CLI.", "<agent-instructions>\nBe brief.\n</agent-instructions>")
	if p.Persona != "Be brief." {
		t.Errorf("got %q", p.Persona)
	}
}

func TestPlainPrompt(t *testing.T) {
	const beat = heartbeatLabel + "\nAnything new?"
	for _, c := range []struct{ block, text, persona string }{
		{beat, beat, ""},
		{"/status\n[Context]", "/status\n[Context]", ""},
		{"[Base]\nUse the CLI.\n\nReally.\n\n" + beat, beat, ""},
		{"[Channel Canvas]\nrev 1\n\n[Base]\nUse the CLI.\n\n" + beat, beat, "## Channel canvas\n\nrev 1"},
		{"[Base]\nUse the CLI.\n\nSay hello.", "Use the CLI.\n\nSay hello.", ""},
		{harnesstest.SystemPrompt(true, "Be brief.") + "\n\nSay hello.", "Say hello.", "Be brief."},
	} {
		p, err := Parse([]string{c.block})
		if err != nil || p.Text != c.text || p.Persona != c.persona || p.Events != nil {
			t.Errorf("Parse(%.60q) = %+v, %v", c.block, p, err)
		}
	}
}
