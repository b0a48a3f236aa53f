package fronts

import (
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/acp/acptest"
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

var fronts = map[string]func(*stage, string) outcome{"editor": inEditor, "chat": inChat, "buzz": inBuzz}

func inEditor(s *stage, text string) (o outcome) {
	cmd := s.Command()
	cmd.Stderr = s.Log
	editor, err := acptest.Spawn(cmd)
	s.Must(err)
	defer editor.Kill()
	s.Must(editor.Call(s.T.Context(), "initialize", args{"protocolVersion": 1, "clientCapabilities": args{"session": args{"notices": args{}}}}, nil))
	session, err := editor.NewSession(s.T.Context(), "")
	s.Must(err)
	if _, err := editor.Prompt(s.T.Context(), session, text); err != nil {
		return outcome{text: err.Error(), failed: true}
	}
	for _, u := range editor.Updates() {
		if file := gjson.GetBytes(u.Raw, "content.resource"); file.Exists() {
			name, err := url.PathUnescape(strings.TrimPrefix(file.Get("uri").Str, "delivery:///"))
			s.Must(err)
			o.files = append(o.files, name, file.Get("text").Str)
		} else if u.Kind == "tool_call" {
			o.text = ""
		} else if u.Kind == "agent_message_chunk" {
			o.text += u.Text
		}
	}
	o.text, _ = delivery.Extract(strings.TrimSpace(o.text)) // an editor has watched the block being written
	return o
}

func inChat(s *stage, text string) outcome {
	out := s.Run("", "chat", text)
	if out.Code != 0 {
		return outcome{text: out.Stderr, failed: true}
	}
	o := outcome{text: strings.TrimSpace(out.Stdout)}
	for _, name := range s.list("deliveries") {
		o.files = append(o.files, name, s.read(filepath.Join("deliveries", name)))
	}
	return o
}

var attachmentLink = regexp.MustCompile(`\n\n\[.*\]\(http.*\)`)

func inBuzz(s *stage, text string) outcome {
	asked := s.Ask("", text)
	s.offer(asked)
	said := s.Relay.Events(s.Said())
	if len(said) != 1 {
		s.T.Fatalf("%d messages: %v", len(said), said)
	}
	o := outcome{text: attachmentLink.ReplaceAllString(said[0].Content, ""), failed: len(s.Answers(asked.ID)) == 0}
	client := s.Relay.Client(s.Owner)
	defer client.Close()
	for _, blob := range client.Attachments(&said[0]) {
		data, err := client.Download(s.T.Context(), blob, 1<<20)
		s.Must(err)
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
		r = use("list_skills", nil)
	}
	r.Text = []string{"Let me look."}
	return r
}

func TestATurnIsTheSameThroughEveryFrontEndAndBackend(t *testing.T) {
	t.Parallel()
	const markdown = "# Süß\n\n- `a <b>` & *c*\n\n```sh\n\tls\n```"
	quoted := "Like so:\n\n```\n" + block("a.txt", "a") + "\n```"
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
		"delivery":     {"a table", says("Here.\n" + block("Q1 sales.csv", csv)), 1, outcome{text: "Here.", files: []string{"Q1 sales.csv", csv}}},
		"quoted block": {"how?", says(quoted), 1, outcome{text: quoted}},
	} {
		for backend, on := range backends {
			for front, play := range fronts {
				t.Run(name+"/"+backend+"/"+front, func(t *testing.T) {
					s := on(t, c.script)
					if name == "skill" {
						s.write("skills/triage/SKILL.md", "---\nname: triage\ndescription: Sorts.\n---\nCount the sheep.\n")
						s.Env["BUZZ_SKILLS_DIR"] = "skills"
					}
					got := play(s, c.ask)
					if got.failed && strings.Contains(got.text, c.want.text) {
						got.text = c.want.text // each front end puts its own words around the cause
					}
					s.is("outcome", got, c.want)
					s.is("model calls", len(s.prompts()), c.rounds)
				})
			}
		}
	}
}

func TestASlashWordThatIsNoSkillIsOrdinaryText(t *testing.T) {
	s := onHermes(t, echo)
	s.write("skills/triage/SKILL.md", "Count the sheep.")
	s.write("private/SKILL.md", "Not a skill of ours.")
	s.Env["BUZZ_SKILLS_DIR"] = "skills"
	for _, text := range []string{"/etc/hosts is wrong", "/../private please", "what is /triage for?"} {
		s.is("the answer", inChat(s, text).text, "heard <"+text+">")
	}
}

func TestAProviderHasTheChannelToolsInBuzzAndNeedsNoToken(t *testing.T) {
	s := onProvider(t, func(p prompt) reply {
		switch p.Round {
		case 0:
			return use("read_thread", nil)
		case 1:
			return use("react", args{"message_id": gjson.Get(p.ToolResults[0], "messages.0.id").Str, "emoji": "👍"})
		}
		return hermestest.Say(gjson.Get(p.ToolResults[0], "messages.#.text").Raw)
	})
	s.openAllDoors()
	first := nostr.Event{Kind: nostr.KindMessage, Content: "deploy failed", Tags: nostr.Tags{{"h", string(s.Channel)}}, CreatedAt: nostr.Now() - 5}
	root := s.Post(s.Owner, first)
	asked := s.Ask(root.ID, "why?")
	s.offer(asked)
	s.is("the answer", s.AwaitAnswer(asked.ID).Content, `["deploy failed","why?"]`)
	s.is("reactions", s.posted(s.Channel, nostr.KindReaction), "[👍]")
	s.lacks("the instructions", s.lastPrompt().System, "token")

	s.Run("", "chat", "and here?")
	s.is("the tools outside Buzz", s.lastPrompt().Tools, "[list_skills read_skill]")
}
