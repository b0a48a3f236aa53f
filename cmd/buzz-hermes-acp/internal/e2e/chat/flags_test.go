package chat

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// chatIn runs chat in a directory, and returns the id of its session.
func chatIn(env *testenv.Env, dir string, args ...string) string {
	env.T.Helper()
	cmd := env.Command(append([]string{"chat", "--json"}, args...)...)
	cmd.Dir = filepath.Dir(env.WriteFile(dir+"/file", ""))
	out, err := cmd.Output()
	check.NoError(env.T, err)
	return gjson.GetBytes(out, "session_id").Str
}

func TestContinuePrefersThisDirectorysSession(t *testing.T) {
	env := on(t, obey)
	check.Contains(t, env.WantExit(1, "", "chat", "--continue", "hi").Stderr, "no session to continue")
	check.Contains(t, env.WantExit(2, "", "chat", "--continue", "--session-id=x", "hi").Stderr, "do not go together")
	chatIn(env, "a", "older")
	inA, inB := chatIn(env, "a", "one"), chatIn(env, "b", "two")
	check.Equal(t, "in a", chatIn(env, "a", "--continue", "three"), inA)
	check.Equal(t, "its history", env.Model.LastPrompt().History[0].Content, "one")
	check.Equal(t, "in b", chatIn(env, "b", "-c", "four"), inB)
	check.Contains(t, env.MustRun("", "chat", "-c", "five").Stderr, "continues the newest: two", "Session "+inB)
	env.Hermes.BeginCall("buzz-chat-away", hermestest.Call{Name: "todo"})
	check.Equal(t, "beside another machine's", chatIn(env, "a", "-c", "six"), inA)
	env.Hermes.BeginCall("buzz-chat-away", hermestest.Call{Name: "todo"})
	check.Equal(t, "in a directory with none", chatIn(env, "c", "-c", "seven"), inA)
}

func TestANewIDIsSaidToBeNew(t *testing.T) {
	env := on(t, obey)
	check.Equal(t, "at first", env.MustRun("", "chat", "--session-id=deploys", "hi").Stderr, "There is no session deploys yet, so this starts it.\nSession deploys\n")
	check.Equal(t, "later", env.MustRun("", "chat", "--session-id=deploys", "hi").Stderr, "Session deploys\n")
}

func TestTheModelIsChosenForTheSession(t *testing.T) {
	env := on(t, obey)
	check.Contains(t, env.WantExit(1, "", "chat", "--model=nope", "hi").Stderr, `no model "nope"`, "fast")
	env.MustRun("", "chat", "--model=fast", "hi")
	env.MustRun("", "chat", "-c", "again")
	runs := env.Hermes.Runs()
	check.Equal(t, "runs and models", []any{len(runs), runs[0].Model, runs[1].Model}, []any{2, "fast", "fast"})
}

func TestFilesAreQuotedShownOrSaved(t *testing.T) {
	const binary = "%PDF-1.7\x00\x01\x02"
	env := on(t, testenv.Says("ok"))
	env.WriteFile("a, b.txt", "\xff\xfeZ\x00\xfc\x00r\x00")
	env.WriteFile("shot", string(testenv.PNG(8)))
	env.WriteFile("doc.pdf", binary)
	env.WriteFile("wide.csv", "Z\x00\xfc\x00")
	env.WriteFile("old.csv", "Z\xfcrich")
	for file, why := range map[string]string{"doc.pdf": "is not text", "wide.csv": "UTF-16", "old.csv": "UTF-8", "gone": "cannot attach gone: ", ".": "cannot attach .: "} {
		check.Contains(t, env.WantExit(2, "", "chat", "--file", file, "look").Stderr, why)
	}
	check.Contains(t, env.WantExit(2, "", "chat", "--file=shot", "/help").Stderr, "slash command")
	check.Equal(t, "runs", len(env.Hermes.Runs()), 0)

	env.Vars["BUZZ_HERMES_FILES_DIR"] = t.TempDir()
	env.MustRun("", "chat", "--file", "a, b.txt", "--file", "shot", "--file", "doc.pdf", "look")
	seen := env.Model.LastPrompt()
	check.Contains(t, seen.Input, "look", "`a, b.txt` from their own machine", "\nZür\n", "application/pdf")
	check.Equal(t, "images", len(seen.Images), 1)
	saved := regexp.MustCompile("saved at `(.*?)`").FindStringSubmatch(seen.Input)[1]
	check.Equal(t, "the saved file", string(check.Must(os.ReadFile(saved))), binary)
}

func TestJSONHasTheSameFieldsWhateverHappens(t *testing.T) {
	env := on(t, func(p prompt) reply {
		switch {
		case p.Input == "fail":
			return reply{Status: http.StatusBadRequest}
		case p.Input == "long":
			return reply{Text: []string{"Half"}, CutOff: true}
		case p.Round == 0:
			return hermestest.Shell("rm -rf a\u009b")
		}
		return hermestest.Say("**Here**\u009b.\n" + deliversAFile)
	})
	run := func(code int, status, why string, args ...string) gjson.Result {
		t.Helper()
		out := env.WantExit(code, "", append(append([]string{"chat"}, args...), "--json")...).Stdout
		check.Equal(t, "valid JSON", gjson.Valid(out), true)
		check.Lacks(t, out, "\u009b", ":null", ": null")
		check.Equal(t, "fields", gjson.Get(out, "@keys|@ugly").Raw, `["session_id","new_session","status","answer","files","denied","notes","usage","error","exit_code"]`)
		check.Equal(t, "status and code", gjson.Get(out, "[status,exit_code]").Raw, fmt.Sprintf("[%q,%d]", status, code))
		check.Matches(t, gjson.Get(out, "error").Str, why)
		return gjson.Parse(out)
	}
	answered := run(0, "answered", "^$", "--session-id=s", "go")
	check.Equal(t, "the answer", answered.Get("[session_id,new_session,answer,denied]|@ugly").Raw, `["s",true,"**Here**.",["rm -rf a"]]`)
	check.Equal(t, "the file", env.ReadFile(answered.Get("files.0").Str), "1,2")
	check.Equal(t, "tokens were counted", answered.Get("usage.input_tokens").Int() > 0, true)
	check.Equal(t, "a known session", run(1, "failed", "scripted provider failure", "--session-id=s", "fail").Get("new_session").Raw, "false")
	run(1, "cut_off", "length limit", "long")
	run(2, "failed", "the prompt is empty")
	if runtime.GOOS != "windows" { // whose arguments are UTF-16
		run(2, "failed", "the prompt: line 1 is not UTF-8", "caf\xe9")
	}
	run(2, "failed", "unknown flag", "--nope", "hi")
	env.Vars["BUZZ_HERMES_URL"] = "nonsense"
	run(1, "failed", "BUZZ_HERMES_URL", "hi")
}

func TestACauseIsPrintedOnce(t *testing.T) {
	env := on(t, obey)
	env.Vars["BUZZ_HERMES_API_KEY"] = "not-the-key-0123456789"
	check.Equal(t, "times", strings.Count(env.WantExit(1, "", "chat", "hi").Stderr, "HTTP 401"), 1)
	env.UseProvider(func(prompt) reply { return reply{Status: http.StatusBadRequest} })
	check.Equal(t, "times", strings.Count(env.WantExit(1, "", "chat", "hi").Stderr, "scripted provider failure"), 1)
}

func TestSessionsAreListedNewestFirst(t *testing.T) {
	env := on(t, obey)
	check.Equal(t, "none", env.MustRun("", "sessions").Stdout+env.MustRun("", "sessions", "--json").Stdout, "There are no sessions yet.\n[]\n")
	chatIn(env, "a", "--session-id=first", "東京の天気")
	chatIn(env, "b", "--session-id=second", "disk\x1b[2J")
	check.Matches(t, env.MustRun("", "sessions").Stdout,
		`^ID      UPDATED           TITLE       DIRECTORY\nsecond  [\d :-]{16}  disk ?\[2J +\S+b\nfirst   [\d :-]{16}  東京の天気  \S+a\n$`)
	list := gjson.Parse(env.MustRun("", "sessions", "--json").Stdout)
	check.Equal(t, "ids", list.Get("#.id").Raw, `["second","first"]`)
	check.Equal(t, "fields", list.Get("0.@keys").Raw, `["id","title","directory","updated_at"]`)
}
