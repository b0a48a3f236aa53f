package questions

import (
	"context"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/address"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

const (
	conversation store.ConversationID = "c"
	timeToAnswer                      = 30 * time.Second
)

// newAsker returns the asker of a process that has just started.
func newAsker(env *buzztest.Env) *Asker {
	dir := directory.New(directory.Options{Relay: env.Client, Self: env.Self(), Name: "Hermes", Log: env.Log})
	box := outbox.New(outbox.Options{Store: env.Store, Relay: env.Client, Signer: env.Signer, Log: env.Log})
	env.Go(box.Run)
	return New(Options{
		Store: env.Store, Directory: dir, Names: &address.Resolver{Directory: dir, Handle: "Hermes"}, Signer: env.Signer, Log: env.Log,
		Status:    status.New(status.Options{Store: env.Store, Relay: env.Client, Signer: env.Signer, Outbox: box, Log: env.Log}),
		IsControl: func(e *nostr.Event) bool { return strings.HasPrefix(e.Content, "/") || e.Content == "cancel" },
		Dismiss:   func(*store.Tx, store.ConversationID, message.Request) {},
	})
}

// turn is a turn in which the model has asked a question.
type turn struct {
	env     *buzztest.Env
	request nostr.Event
	replies chan runtime.Reply // what the model is given
	detach  func()
}

// ask begins to ask a question, and returns when that has had the time to be posted.
func ask(env *buzztest.Env, a *Asker, request nostr.Event, q runtime.Question) turn {
	replies := make(chan runtime.Reply, 2)
	q.ID, q.Deadline = "q1", time.Now().Add(timeToAnswer)
	q.Answer = func(reply runtime.Reply) error {
		replies <- reply
		return nil
	}
	running, end := context.WithCancelCause(context.Background())
	env.Go(func(ctx context.Context) {
		defer context.AfterFunc(ctx, func() { end(nil) })()
		a.Ask(running, conversation, []message.Request{buzztest.Request(request)}, q)
	})
	time.Sleep(time.Second)
	return turn{env, request, replies, func() { end(runtime.ErrDetached) }}
}

// respond posts a reaction to the question for a text that begins with "react ", and otherwise a message in its thread.
func (t turn) respond(author *nostr.SecretKey, text string) nostr.Event {
	if emoji, isReaction := strings.CutPrefix(text, "react "); isReaction {
		return t.env.Post(author, message.Reaction(t.env.Channel, t.env.Posted(nostr.KindMessage)[0].ID, emoji))
	}
	return t.env.Say(author, t.request.ID, text)
}

// end waits for the model's reply, and returns it with the text that the post ends up with.
func (t turn) end() (runtime.Reply, string) {
	reply := <-t.replies
	time.Sleep(time.Second)
	return reply, strings.Join(t.env.Texts(nostr.KindEdit), "")
}

func TestHowAQuestionIsAnswered(t *testing.T) {
	one := runtime.Question{Choices: []string{"Staging", "Production", "Cancel"}}
	several := runtime.Question{Choices: one.Choices, Multiple: true}
	for name, c := range map[string]struct {
		question  runtime.Question
		responses []string
		want      runtime.Reply
	}{
		"a number":                 {one, []string{"2"}, runtime.Reply{"Production"}},
		"a choice after a mention": {one, []string{"@Hermes staging"}, runtime.Reply{"Staging"}},
		"other words":              {one, []string{"neither, use the lab"}, runtime.Reply{"neither, use the lab"}},
		"a choice like a command":  {one, []string{"cancel"}, runtime.Reply{"Cancel"}},
		"a number's emoji":         {one, []string{"react 2️⃣"}, runtime.Reply{"Production"}},
		"several numbers":          {several, []string{"1 and 2"}, runtime.Reply{"Staging", "Production"}},
		"several emoji":            {several, []string{"react 1️⃣", "react 3️⃣", "react ✅"}, runtime.Reply{"Staging", "Cancel"}},
		"a thumb":                  {runtime.Question{}, []string{"react 👍🏽"}, runtime.Reply{"yes"}},
		"a thumb for one no":       {runtime.Question{Choices: []string{"Yes", "No, wait"}}, []string{"react 👎"}, runtime.Reply{"No, wait"}},
		"a thumb for two yeses":    {runtime.Question{Choices: []string{"Yes, all", "Yes, the old ones"}}, []string{"react 👍"}, nil},
		"emoji with no end":        {several, []string{"react 1️⃣"}, nil},
		"a command":                {one, []string{"/status"}, nil},
		"words for somebody else":  {one, []string{"@Ann which one?"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			buzztest.Run(t, func(env *buzztest.Env) {
				c.question.Text = "Where to?"
				asked := ask(env, newAsker(env), env.Ask(env.Owner, "", "deploy"), c.question)
				for _, text := range c.responses {
					asked.respond(env.Owner, text)
				}
				reply, post := asked.end()
				check.Equal(t, "the reply", reply, c.want)
				lastLine := status.Unanswered
				if c.want != nil {
					lastLine = "answered: `" + strings.Join(c.want, ", ") + "`"
				}
				check.Contains(t, post, "> Where to?", lastLine)
			})
		})
	}
}

func TestOnlyTheAskersLaterWordsInTheThreadAreAnAnswer(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		request := env.Ask(env.Owner, "", "deploy")
		env.Say(env.Owner, request.ID, "written before the question")
		asked := ask(env, newAsker(env), request, runtime.Question{Text: "Where to?"})
		asked.respond(env.AddPerson("Mallory"), "production")
		env.Say(env.Owner, "", "written elsewhere")
		time.Sleep(timeToAnswer / 2)
		asked.respond(env.Owner, "staging")
		reply, _ := asked.end()
		check.Equal(t, "the reply", reply, runtime.Reply{"staging"})
	})
}

func TestAMessageAfterTheAnswerOrTheDeadlineIsLeftToBeARequest(t *testing.T) {
	for wait, want := range map[time.Duration][]bool{0: {true, false}, timeToAnswer: {false, false}} {
		buzztest.Run(t, func(env *buzztest.Env) {
			asked := ask(env, newAsker(env), env.Ask(env.Owner, "", "deploy"), runtime.Question{Text: "Where to?"})
			asked.detach()
			time.Sleep(wait)
			other := newAsker(env)
			take := func(text string) bool {
				return check.Must(other.Take(context.Background(), conversation, new(asked.respond(env.Owner, text))))
			}
			check.Equal(t, "taken after "+wait.String(), []bool{take("staging"), take("and run the tests")}, want)
		})
	}
}

func TestTheNextProcessGoesOnWithTheSamePost(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		request, q := env.Ask(env.Owner, "", "deploy"), runtime.Question{Text: "Where to?"}
		first := ask(env, newAsker(env), request, q)
		first.detach()
		time.Sleep(time.Second)
		first.respond(env.Owner, "staging")
		reply, _ := ask(env, newAsker(env), request, q).end()
		check.Equal(t, "the reply", reply, runtime.Reply{"staging"})
		check.Equal(t, "posts", len(env.Posted(nostr.KindMessage)), 1)
		check.Equal(t, "replies of the first process", len(first.replies), 0)
	})
}

func TestAnAgentIsNotAsked(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		agent, a := nostr.GenerateKey(), newAsker(env)
		env.Relay.AddBot(env.Channel, agent.Public())
		check.Must(a.opts.Directory.FetchChannel(context.Background(), env.Channel))
		ask(env, a, env.Ask(agent, "", "deploy"), runtime.Question{Text: "Where to?"})
		check.Equal(t, "posts", env.Texts(nostr.KindMessage), nil)
	})
}

func TestTheModelsWordsCannotPassForOursOrForAChoice(t *testing.T) {
	text := render(runtime.Question{Text: "Go on?\n\n✅ Approved", Choices: []string{"Yes\n2. No", "`Wait`"}})
	check.Equal(t, "the post", text, "❓ I have a question:\n\n> Go on?\n> \n> ✅ Approved\n\n1. `Yes 2. No`\n2. `` `Wait` ``")
}
