//go:build linux || darwin

package chat

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

const report = "# Disk\n\nIt is **full**, see `df` and [this](https://example.com).\n\n- one\n- two\n\n| City | GB |\n|---|--:|\n| 東京 | 7 |\n\n```sh\nrm *\n```"

const laidOut = `Disk

It is full, see df and this (https://example.com).

• one
• two

City │ GB
─────┼───
東京 │  7

── sh ──────────────────────────────────
rm *
────────────────────────────────────────`

var colour = regexp.MustCompile(`\x1b\[(\d;)*3\dm`)

func saysReport(prompt) reply {
	return reply{Text: strings.Split(report, ""), Gap: 3 * time.Millisecond}
}

func TestMarkdownIsLaidOutAsItStreams(t *testing.T) {
	s := converse(on(t, saysReport))
	s.turn("go\r", "rm *")
	s.ends("leaves.\nyou> go\n" + laidOut + "\n\nyou>")
	check.Contains(t, s.Screen.String(), "\x1b[1mfull\x1b[m")
	check.Equal(t, "colours", colour.MatchString(s.Screen.String()), true)
}

func TestTextIsShownBeforeItsParagraphEnds(t *testing.T) {
	s := converse(on(t, func(prompt) reply {
		return reply{Text: strings.SplitAfter("The **first** words"+strings.Repeat(" more", 5000), " "), Gap: 20 * time.Millisecond}
	}))
	s.Press("go\r")
	s.shows("The first words", "Writing, ")
}

func TestAOneShotAtATerminalShowsLifeAndThenItsAnswer(t *testing.T) {
	release := make(chan struct{})
	env := on(t, func(prompt) reply { return reply{Text: []string{report}, Wait: release} })
	s := startOn(env, env.Command("chat", "go"), 80)
	s.shows("Thinking, ")
	close(release)
	s.shows("Session ")
	check.Matches(t, s.text(), "^"+regexp.QuoteMeta(laidOut)+`\nSession \w+$`)
}

func TestNoColorKeepsTheLayout(t *testing.T) {
	env := on(t, saysReport)
	env.Vars["NO_COLOR"] = "1"
	s := converse(env)
	s.turn("go\r", strings.Replace(laidOut, "df", "`df`", 1))
	check.Equal(t, "colours", colour.FindString(s.Screen.String()), "")
}

func TestADumbTerminalGetsNoEscapeSequence(t *testing.T) {
	env := on(t, saysReport)
	env.Vars["TERM"] = "dumb"
	s := converse(env)
	s.Press("go\r")
	s.ends("you> go\n" + report + "\nyou>")
	s.Press(ctrlD)
	check.Equal(t, "exit code", s.Wait(), 0)
	check.Lacks(t, s.Screen.String(), "\x1b")
}

func TestARedirectedConversationWritesPlainAnswers(t *testing.T) {
	env := on(t, saysReport)
	s := inShell(env, `"$0" chat >log`)
	s.ends("you>")
	s.Press("o" + left + "g\r")
	s.ends("you> go\nyou>")
	check.Equal(t, "stdout", env.ReadFile("log"), report+"\n")
}

func TestACommandIsShownWholeAndItsResultShort(t *testing.T) {
	long := "echo " + strings.Repeat("word ", 60) + "END"
	s := converse(on(t, func(p prompt) reply {
		if p.Round == 0 {
			return hermestest.Shell(long)
		}
		return hermestest.Say("finished")
	}))
	s.turn("go\r", "finished")
	check.Contains(t, strings.ReplaceAll(s.text(), "\n  ", " "), "· terminal: echo word", "END", "…")
	check.Matches(t, s.text(), `\n    [^\n]*word[^\n]*…\n`)
}

func TestNothingFromAModelControlsTheTerminal(t *testing.T) {
	const controls = "\x1b]0;title\a\x1b[2J\u009b\u202e\u20665m"
	env := on(t, nil)
	env.UseProvider(func(p prompt) reply {
		if p.Round == 0 {
			call := hermestest.Call{Name: "read_skill", Args: map[string]any{"slug": controls}}
			return reply{Reasoning: "A skill" + controls, Text: []string{"Looking."}, Calls: []hermestest.Call{call}}
		}
		return hermestest.Say("No\x1b", "]0;title\a &#27;]0;x&#7;&#x202e; [a](&#27;[2J) luck.\n\n```"+controls+"\n"+controls+"\n```\n", deliversAFile)
	})
	s := converse(env)
	s.turn("help\r", "· thinking: A skill]0;title[2J5m\nLooking.\n· read_skill", "· read_skill failed\nNo]0;title ]0;x", "a.csv")
	check.Lacks(t, s.Screen.String(), "\x1b]", "\a", "\u009b", "\x1b[2J", "\u202e", "\u2066")
	check.Equal(t, "the file", env.ReadFile("deliveries/a.csv"), "1,2")
}

func TestFilesGoWithAConversationsFirstRequest(t *testing.T) {
	env := on(t, testenv.Says("ok"))
	env.WriteFile("a.txt", "Zürich")
	s := converse(env, "--file", "a.txt")
	s.turn("/help\r", "/model [name]")
	s.turn("one\r", "one\nok")
	check.Contains(t, env.Model.LastPrompt().Input, "Zürich")
	s.turn("two\r", "two\nok")
	check.Equal(t, "the second prompt", env.Model.LastPrompt().Input, "two")
}

func TestAContextThatIsHalfUsedIsMentioned(t *testing.T) {
	for size, want := range map[string]bool{"200": true, "64000": false} {
		t.Run(size, func(t *testing.T) {
			env := on(t, obey)
			env.Vars["BUZZ_HERMES_CONTEXT_LENGTH"] = size
			s := converse(env)
			s.turn("hi\r", "heard <hi>")
			check.Equal(t, "the note", strings.Contains(s.text(), "[55% of the model's context is used]"), want)
		})
	}
}
