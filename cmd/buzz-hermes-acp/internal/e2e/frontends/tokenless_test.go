package frontends

import (
	"net/http"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

const onlyAJob = "only a scheduled job"

func postCall(text string) hermestest.Call {
	return hermestest.Call{Name: "mcp__buzz__post_message", Args: args{"text": text}}
}

func TestOnlyAScheduledJobPostsWithNoToken(t *testing.T) {
	model := newManualModel(t)
	env := onHermes(t, model.script)
	home, dm := env.AddChannel("home"), env.AddChannelWith("DM", "dm", env.Owner)
	env.Vars["BUZZ_HERMES_HOME_CHANNEL"] = "home"
	server, private := env.Serve(), args{"text": "private"}

	model.during(env, env.Post(env.Owner, testenv.Message(dm, "", "about salaries", env.Agent.Public())), func(string) string {
		wantToolRefusal(t, server, "post_message", private, onlyAJob)
		finish := env.Hermes.BeginCall("cron_1", postCall("report"))
		wantToolRefusal(t, server, "post_message", private, onlyAJob)
		mustCallTool(t, server, "post_message", args{"text": "report"})
		finish()
		wantToolRefusal(t, server, "post_message", args{"text": "report"}, onlyAJob)

		wrapped := args{"calls": []args{{"name": "mcp__buzz__post_message", "arguments": encode(args{"text": "a \"wrapped\" report"})}}}
		defer env.Hermes.BeginCall("cron_2", hermestest.Call{Name: "tool_call", Args: wrapped})()
		mustCallTool(t, server, "post_message", args{"text": "a \"wrapped\" report"})
		return "done"
	})

	chat := env.Start("chat", "hi")
	check.Eventually(t, "the terminal's turn", func() bool { return len(model.turns) > 0 })
	wantToolRefusal(t, server, "post_message", private, onlyAJob)
	model.answers <- "done"
	chat.Wait()

	finish := env.Hermes.BeginCall("an-editor-on-another-machine", postCall("private"))
	wantToolRefusal(t, server, "post_message", private, onlyAJob)
	finish()

	env.Hermes.SetFault(func(*http.Request) hermestest.Fault { return hermestest.Fault{Status: http.StatusBadGateway} })
	wantToolRefusal(t, server, "post_message", private, "did not confirm")
	posted := env.Posts.TextsIn(home, nostr.KindMessage)
	check.Equal(t, "posts", len(posted), 2)
	check.Lacks(t, encode(posted), "private")
}
