package harness

import (
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestLeadingReasoningBlockIsNotPostedOnEitherBackend(t *testing.T) {
	script := func(p hermestest.Prompt) hermestest.Reply {
		if strings.Contains(p.Input, "> harder") {
			return hermestest.Say("<mm:think>two and")
		}
		return hermestest.Say("<mm:th", "ink>two and two</mm:", "think>\n\nIt is 4.")
	}
	for _, backend := range []string{"hermes", "provider"} {
		t.Run(backend, func(t *testing.T) {
			env := newScriptedEnv(t, script)
			if backend == "provider" {
				env.UseProvider(script)
			}
			c := env.Spawn()
			env.WantStopReason(c.StartPrompt(c.Session, "[System: Heartbeat]\nTime: now"), "end_turn")
			check.Equal(t, "streamed", c.Text(c.Session), "It is 4.")
			check.Equal(t, "answer", c.Exchange("", "2+2?").Content, "It is 4.")
			c.Handle(env.Channel.Ask("", "harder"))
			posted := strings.Join(env.Posts.Texts(), "\n")
			check.Contains(t, posted, "only its reasoning")
			check.Lacks(t, posted, "two and")
		})
	}
}

func TestHermessSilenceMarkersAreNeverPosted(t *testing.T) {
	env := newEnv(t, classic)
	c := env.Spawn()
	for _, text := range []string{"NO_REPLY", "**No reply.**", "```\nSILENT\n```", "Deployed.\n\n[SILENT]"} {
		c.Handle(env.Channel.Ask("", "say "+text))
	}
	check.Equal(t, "said", env.Posts.Texts(), []string{"Deployed."})
}

func TestMediaPathsAreFoundInProseAndLeaveNoMarkdown(t *testing.T) {
	env := newEnv(t, classic)
	dir := shareFiles(env, map[string]string{"my a.txt": "a", "报告.txt": "b", "c.txt": "c", "d.png": string(testenv.PNG(4))})
	text := "say [[audio_as_voice]]\n- **MEDIA:DIR/my a.txt**\n- `MEDIA:DIR/c.txt`\n\n见MEDIA:DIR/报告.txt请查收。Write `MEDIA:/some/path.png` for that.\n```\nMEDIA:DIR/d.png\n```"
	answer := env.Spawn().Exchange("", strings.ReplaceAll(text, "DIR", dir))
	check.Equal(t, "files", env.Posts.Attachments(answer), map[string]string{"my a.txt": "a", "报告.txt": "b", "c.txt": "c"})
	check.Matches(t, answer.Content, "^见请查收。Write `MEDIA:/some/path.png` for that.\n```\nMEDIA:")
	check.Lacks(t, answer.Content, "could not")
}
