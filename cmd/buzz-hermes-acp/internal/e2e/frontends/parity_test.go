package frontends

import (
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/delivery"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

// outcome is what a user has at the end of a turn.
type outcome struct {
	text   string // the final message, or the cause of a failure
	failed bool
	files  []string // names and contents, in turn
}

var frontEnds = map[string]func(*testenv.Env, string) outcome{"editor": inEditor, "chat": inChat, "buzz": inBuzz}

func inEditor(env *testenv.Env, text string) (o outcome) {
	editor := env.StartACP(env.Command())
	defer editor.Kill()
	check.NoError(env.T, editor.Call(env.T.Context(), "initialize", args{"protocolVersion": 1, "clientCapabilities": args{"session": args{"notices": args{}}}}, nil))
	session, err := editor.NewSession(env.T.Context(), "")
	check.NoError(env.T, err)
	if _, err := editor.Prompt(env.T.Context(), session, text); err != nil {
		return outcome{text: err.Error(), failed: true}
	}
	for _, u := range editor.Updates() {
		if file := gjson.GetBytes(u.Raw, "content.resource"); file.Exists() {
			name, err := url.PathUnescape(strings.TrimPrefix(file.Get("uri").Str, "delivery:///"))
			check.NoError(env.T, err)
			o.files = append(o.files, name, file.Get("text").Str)
		} else if u.Kind == "tool_call" {
			o.text = ""
		} else if u.Kind == "agent_message_chunk" {
			o.text += u.Text
		}
	}
	o.text, _, _ = delivery.Extract(strings.TrimSpace(o.text)) // an editor is also streamed the text of the block
	return o
}

func inChat(env *testenv.Env, text string) outcome {
	out := env.Run("", "chat", text)
	if out.Code != 0 {
		return outcome{text: out.Stderr, failed: true}
	}
	o := outcome{text: strings.TrimSpace(out.Stdout)}
	for _, name := range env.ListDir("deliveries") {
		o.files = append(o.files, name, env.ReadFile(filepath.Join("deliveries", name)))
	}
	return o
}

var attachmentLink = regexp.MustCompile(`\n\n\[.*\]\(http.*\)`)

func inBuzz(env *testenv.Env, text string) outcome {
	asked := env.Channel.Ask("", text)
	env.Spawn().Handle(asked)
	said := env.Posts.Messages()
	if len(said) != 1 {
		env.T.Fatalf("%d messages: %v", len(said), said)
	}
	o := outcome{text: attachmentLink.ReplaceAllString(said[0].Content, ""), failed: len(env.Posts.Answers(asked)) == 0}
	client := env.Relay.Client(env.Owner)
	defer client.Close()
	for _, blob := range client.Media.Attachments(&said[0]) {
		data, err := client.Media.Download(env.T.Context(), blob, 1<<20)
		check.NoError(env.T, err)
		o.files = append(o.files, blob.Name, string(data))
	}
	return o
}

// usesATool talks before its call, and reports whether the result came back.
func usesATool(p prompt) reply {
	if p.Round > 0 {
		return hermestest.Say("Found: ", regexp.MustCompile(`arc402-agent`).FindString(p.ToolResults[0]))
	}
	r := hermestest.Shell("echo arc402-agent")
	if slices.Contains(p.Tools, "list_skills") {
		r = toolCall("list_skills", nil)
	}
	r.Text = []string{"Let me look."}
	return r
}

func TestATurnIsTheSameThroughEveryFrontEndAndBackend(t *testing.T) {
	t.Parallel()
	const markdown = "# Süß\n\n- `a <b>` & *c*\n\n```sh\n\tls\n```"
	quoted := "Like so:\n\n```\n" + deliveryBlock("a.txt", "a") + "\n```"
	skill := func(p prompt) reply {
		return hermestest.Say("Skill: ", regexp.MustCompile(`Count the \w+`).FindString(p.Input))
	}
	for name, c := range map[string]struct {
		ask    string
		script hermestest.Script
		rounds int
		want   outcome
	}{
		"text":         {"hello", func(prompt) reply { return hermestest.Say(strings.Split(markdown, "")...) }, 1, outcome{text: markdown}},
		"tool":         {"look", usesATool, 2, outcome{text: "Found: arc402-agent"}},
		"failure":      {"hello", func(prompt) reply { return reply{Status: http.StatusBadRequest} }, 1, outcome{text: "scripted provider failure 400", failed: true}},
		"command":      {"/stop", nil, 0, outcome{text: "Nothing is running."}},
		"skill":        {"/triage the queue", skill, 1, outcome{text: "Skill: Count the sheep"}},
		"delivery":     {"a table", testenv.Says("Here.\n" + deliveryBlock("Q1 sales.csv", csv)), 1, outcome{text: "Here.", files: []string{"Q1 sales.csv", csv}}},
		"quoted block": {"how?", testenv.Says(quoted), 1, outcome{text: quoted}},
	} {
		for backend, on := range backends {
			for front, play := range frontEnds {
				t.Run(name+"/"+backend+"/"+front, func(t *testing.T) {
					env := on(t, c.script)
					if name == "skill" {
						env.WriteFile("skills/triage/SKILL.md", "---\nname: triage\ndescription: Sorts.\n---\nCount the sheep.\n")
						env.Vars["BUZZ_SKILLS_DIR"] = "skills"
					}
					got := play(env, c.ask)
					if got.failed && strings.Contains(got.text, c.want.text) {
						got.text = c.want.text // each front end puts its own words around the cause
					}
					check.Equal(t, "outcome", got, c.want)
					check.Equal(t, "model calls", len(env.Model.Prompts()), c.rounds)
				})
			}
		}
	}
}

func TestASlashWordThatIsNoSkillIsOrdinaryText(t *testing.T) {
	env := onHermes(t, echo)
	env.WriteFile("skills/triage/SKILL.md", "Count the sheep.")
	env.WriteFile("private/SKILL.md", "Not a skill of ours.")
	env.Vars["BUZZ_SKILLS_DIR"] = "skills"
	for _, text := range []string{"/etc/hosts is wrong", "/../private please", "what is /triage for?"} {
		check.Equal(t, "the answer", inChat(env, text).text, "heard <"+text+">")
	}
}

func TestAProviderHasTheChannelToolsInBuzzAndNeedsNoToken(t *testing.T) {
	env := onProvider(t, func(p prompt) reply {
		switch p.Round {
		case 0:
			return toolCall("read_thread", nil)
		case 1:
			return toolCall("react", args{"message_id": gjson.Get(p.ToolResults[0], "messages.0.id").Str, "emoji": "👍"})
		}
		return hermestest.Say(gjson.Get(p.ToolResults[0], "messages.#.text").Raw)
	})
	env.EnableEndpoints()
	first := nostr.Event{Kind: nostr.KindMessage, Content: "deploy failed", Tags: nostr.Tags{{"h", string(env.Channel.ID)}}, CreatedAt: nostr.Now() - 5}
	root := env.Post(env.Owner, first)
	asked := env.Channel.Ask(root.ID, "why?")
	env.Spawn().Handle(asked)
	check.Equal(t, "the answer", env.Posts.AwaitAnswer(asked).Content, `["deploy failed","why?"]`)
	check.Equal(t, "reactions", env.Posts.TextsIn(env.Channel.ID, nostr.KindReaction), []string{"👍"})
	check.Lacks(t, env.Model.LastPrompt().System, "token")

	env.Run("", "chat", "and here?")
	check.Equal(t, "the tools outside Buzz", env.Model.LastPrompt().Tools, []string{"list_skills", "read_skill"})
}
