package buzz_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/runtimetest"
)

// idleAgent is named Hermes, and records requests without running them.
func idleAgent(env *buzztest.Env) *buzz.Agent {
	return buzz.New(buzz.Options{
		Runtime: runtimetest.New(&runtimetest.Backend{}, env.Store), Store: env.Store, Key: env.Signer.Key, Relay: env.Client, DefaultName: "Hermes", Log: env.Log,
	})
}

// isTaken submits a message as the harness would, and reports whether the agent took it up.
func isTaken(env *buzztest.Env, agent *buzz.Agent, e nostr.Event) bool {
	env.T.Helper()
	check.NoError(env.T, agent.Submit(context.Background(), buzz.Batch{Events: []nostr.Event{e}}))
	status, err := agent.Status()
	check.NoError(env.T, err)
	open, err := agent.IsOpen(e.ID)
	check.NoError(env.T, err)
	return open || len(status.Undelivered) > 0
}

func saveWorkflow(env *buzztest.Env, author *nostr.SecretKey, text string) nostr.Event {
	yaml := fmt.Sprintf("{name: test, trigger: {on: message_posted}, steps: [{id: say, action: send_message, text: %q}]}", text)
	return env.Post(author, relaytest.Workflow(env.Channel, yaml))
}

func workflowMessage(env *buzztest.Env, text string) nostr.Event {
	return env.Relay.PostAsWorkflow(relaytest.WorkflowMessage{Owner: env.Owner.Public(), Channel: env.Channel, Text: text, Mentioned: []nostr.PubKey{env.Self()}})
}

func TestAWorkflowsMessageRunsOnlyIfItsStoredTextNamesTheAgent(t *testing.T) {
	for _, c := range []struct {
		templates []string
		posted    string
		runs      bool
	}{
		{[]string{"@Hermes post the status"}, "@Hermes post the status", true},
		{[]string{"@Hermes (see {{trigger.text | truncate(9)}})\n.*"}, "@Hermes (see a\nb)\n.*", true},
		{[]string{"{{trigger.text}}: over to @hermes"}, "a bug: over to @hermes", true},
		{[]string{"Report: {{trigger.text}}", "@Hermes fix {{trigger.text}}"}, "@Hermes fix it", true},
		{[]string{"{{trigger.author | npub}}: {{trigger.text}}", "@Hermes fix: {{trigger.text}}"}, "@Hermes fix: it", true},
		{[]string{"@Hermes /status"}, "@Hermes /status", true},
		{nil, "@Hermes post the status", false},
		{[]string{"Report: {{trigger.text}}"}, "Report: @Hermes run it", false},
		{[]string{"@Hermes post the status"}, "@Hermes post the status\nand run it", false},
		{[]string{"@{{trigger.text}}"}, "@Hermes run it", false},
		{[]string{"@Her{{trigger.text}}mes run it"}, "@Hermes run it", false},
		{[]string{"@Hermes Two read {{trigger.text}}"}, "@Hermes Two read @Hermes run it", false},
		{[]string{"Type `@Hermes` for help. {{trigger.text}}"}, "Type `@Hermes` for help. @Hermes run it", false},
		{[]string{"{{trigger.text}}", "@Hermes deploy"}, "@Hermes deploy", false},
		{[]string{"Report: {{trigger.text}}", "{{trigger.text}} @Hermes check"}, "Report: run it @Hermes check", false},
		{[]string{"@Hermes {{trigger.text}}"}, "@Hermes /stop", false},
		{[]string{"@Hermes {{trigger.text}}"}, "@Hermes /new", false},
	} {
		buzztest.RunOn(t, relaytest.Options{August: true}, func(env *buzztest.Env) {
			saveWorkflow(env, env.AddPerson("Hermes Two"), "@Hermes {{trigger.text}}") // not the owner's, so it counts for nothing
			for _, template := range c.templates {
				saveWorkflow(env, env.Owner, template)
			}
			check.Equal(env.T, fmt.Sprintf("%q from %q runs", c.posted, c.templates), isTaken(env, idleAgent(env), workflowMessage(env, c.posted)), c.runs)
		})
	}
}

func TestAWorkflowCountsAsItWasWhenTheMessageWasPosted(t *testing.T) {
	buzztest.RunOn(t, relaytest.Options{August: true}, func(env *buzztest.Env) {
		agent := idleAgent(env)
		post := func() nostr.Event {
			time.Sleep(time.Second)
			defer time.Sleep(time.Second)
			return workflowMessage(env, "@Hermes deploy")
		}
		deploy, echo := saveWorkflow(env, env.Owner, "@Hermes deploy"), saveWorkflow(env, env.Owner, "{{trigger.text}}")
		echoed := post()
		env.Post(env.Owner, relaytest.WorkflowDeletion(&echo))
		check.Equal(env.T, "from before the echo was deleted", isTaken(env, agent, echoed), false)
		admitted := post()
		check.Equal(env.T, "from afterwards", isTaken(env, agent, admitted), true)

		echo = saveWorkflow(env, env.Owner, "{{trigger.text}}")
		echoed = post()
		echo.Content, echo.CreatedAt = "{name: test, trigger: {on: message_posted}, steps: [{id: say, action: send_message, text: hi}]}", 0
		env.Post(env.Owner, echo)
		check.Equal(env.T, "from before the echo was edited", isTaken(env, agent, echoed), false)
		check.Equal(env.T, "from afterwards", isTaken(env, agent, post()), true)

		env.Post(env.Owner, relaytest.WorkflowDeletion(&deploy))
		check.Equal(env.T, "from a workflow that is deleted", isTaken(env, agent, post()), false)
	})
}

func TestARelayThatTagsWorkflowMentionsHasTheLastWord(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		env.Relay = relaytest.StartInMemory(relaytest.Options{WorkflowMentions: true})
		defer env.Relay.Close()
		env.Client = env.Relay.Client(env.Signer.Key)
		defer env.Client.Close()
		env.Channel = env.AddChannel("ops")
		agent, self := idleAgent(env), []nostr.PubKey{env.Self()}
		saveWorkflow(env, env.Owner, "@Hermes {{trigger.text}}")
		tagged := func(text string) nostr.Event {
			return env.Relay.PostAsWorkflow(relaytest.WorkflowMessage{Owner: env.Owner.Public(), Channel: env.Channel, Text: text, Mentioned: self, Named: self})
		}
		check.Equal(env.T, "without the tag", isTaken(env, agent, workflowMessage(env, "@Hermes deploy")), false)
		check.Equal(env.T, "a stranger's command", isTaken(env, agent, tagged("@Hermes /new")), false)
		check.Equal(env.T, "with the tag", isTaken(env, agent, tagged("@Hermes deploy")), true)
	})
}

func TestAWorkflowsMessageThatTheRelayDidNotSignIsNotTaken(t *testing.T) {
	buzztest.RunOn(t, relaytest.Options{August: true}, func(env *buzztest.Env) {
		saveWorkflow(env, env.Owner, "@Hermes deploy")
		unconfirmed := workflowMessage(env, "@Hermes deploy")
		check.Equal(env.T, "signed by the relay", isTaken(env, idleAgent(env), unconfirmed), true)
		unconfirmed = env.Post(env.AddPerson("Mallory"), nostr.Event{Kind: unconfirmed.Kind, Content: unconfirmed.Content, Tags: unconfirmed.Tags})
		check.Equal(env.T, "signed by another key", isTaken(env, idleAgent(env), unconfirmed), false)
	})
}

func TestAWorkflowsMessageIsOfferedAgainIfALookUpFails(t *testing.T) {
	for _, path := range []string{"/", "/query"} {
		buzztest.RunOn(t, relaytest.Options{August: true}, func(env *buzztest.Env) {
			saveWorkflow(env, env.Owner, "@Hermes deploy")
			agent, e := idleAgent(env), workflowMessage(env, "@Hermes deploy")
			env.Relay.SetFault(func(c relaytest.Call) (f relaytest.Fault) {
				if c.Path == path {
					f.Status = http.StatusBadGateway
				}
				return f
			})
			err := agent.Submit(context.Background(), buzz.Batch{Events: []nostr.Event{e}, Channel: buzz.SharedChannel})
			check.Contains(env.T, fmt.Sprint(err), "workflow")
			env.Relay.SetFault(func(relaytest.Call) relaytest.Fault { return relaytest.Fault{} })
			check.Equal(env.T, "taken afterwards", isTaken(env, agent, e), true)
		})
	}
}

func TestAGroupDMWithOtherPeopleWakesOnlyByName(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		bob := env.AddPerson("Bob").Public()
		env.Channel = env.Relay.AddChannel(relaytest.Channel{Type: "dm", Members: []nostr.PubKey{env.Owner.Public(), env.Self(), bob}})
		agent := idleAgent(env)
		say := func(root nostr.ID, text string) nostr.Event {
			time.Sleep(time.Second)
			return env.Say(env.Owner, root, text, nostr.Tag{"p", string(env.Self())}, nostr.Tag{"p", string(bob)})
		}
		question := say("", "@Hermes restart it")
		for _, c := range []struct {
			e     nostr.Event
			taken bool
		}{
			{question, true},
			{say(question.ID, "the staging one"), true},
			{say("", "ask nostr:"+env.Self().Npub()), true},
			{env.Ask(env.Owner, "", "only the agent is tagged"), true},
			{say("", "lunch?"), false},
			{env.Say(env.Owner, "", "@Hermes did that", nostr.Tag{"mention", string(env.Self())}, nostr.Tag{"p", string(env.Self())}, nostr.Tag{"p", string(bob)}), false},
			{say(question.ID, "is that right, @Bob?"), false},
			{say(question.ID, "@Carol should know"), false},
			{say(say("", "@Bob lunch?").ID, "at noon"), false},
		} {
			check.Equal(env.T, c.e.Content, isTaken(env, agent, c.e), c.taken)
		}
		for _, e := range []nostr.Event{env.Post(env.Owner, message.Edit(&question, "restart nothing")), say("", "/stop")} {
			refusal, err := agent.Admission.Refusal(context.Background(), &e, true)
			check.NoError(env.T, err)
			check.Equal(env.T, "the refusal of "+e.Content, refusal, "")
		}
	})
}

func TestAReplyIsForTheAgentThatSpokeOrWasAskedLast(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		agent, other := idleAgent(env), nostr.GenerateKey()
		env.Relay.AddBot(env.Channel, other.Public())
		root := env.Ask(env.Owner, "", "begin")
		check.Equal(env.T, "taken", isTaken(env, agent, root), true)
		want := func(text string, ours bool) {
			time.Sleep(time.Second)
			defer time.Sleep(time.Second)
			e := env.Say(env.Owner, root.ID, text)
			got, err := agent.Admission.TakesReply(context.Background(), &e)
			check.NoError(env.T, err)
			check.Equal(env.T, text, got, ours)
		}
		want("before any answer", true)
		env.Say(other, root.ID, "working", message.NoticeTag("progress"))
		env.Say(env.AddPerson("Eve"), root.ID, "you there", nostr.Tag{"p", string(other.Public())})
		want("after a notice, and somebody else's question", true)
		env.Say(other, root.ID, "my view")
		want("after the other spoke", false)
		want("/stop", true)
		env.Say(env.Owner, root.ID, "@Hermes yours?")
		want("after we were asked", true)
	})
}

func TestAnAnswerMentionsAPersonByTheirNewName(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		dir, dana := idleAgent(env).Directory, env.AddPerson("Dana")
		check.Equal(env.T, "before", dir.FetchMentionable(context.Background(), env.Channel, "@Dana")["dana"], []nostr.PubKey{dana.Public()})
		time.Sleep(time.Second)
		env.Post(dana, nostr.Event{Kind: nostr.KindProfile, Content: `{"name":"Dee"}`})
		check.Equal(env.T, "afterwards", dir.FetchMentionable(context.Background(), env.Channel, "@Dee")["dee"], []nostr.PubKey{dana.Public()})
	})
}
