package approval

import (
	"context"
	"regexp"
	goruntime "runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/outbox"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newAsker(env *buzztest.Env) *Asker {
	box := outbox.New(outbox.Options{Store: env.Store, Relay: env.Client, Signer: env.Signer, Log: env.Log})
	env.Go(box.Run)
	return New(Options{
		Dismiss: func(*store.Tx, store.ConversationID, message.Request) {}, Relay: env.Client,
		Place:  func(_ context.Context, _ *nostr.Event, p message.Place) (message.Place, error) { return p, nil },
		Rights: rights.New(rights.Policy{}, nil, env.Log),
		Store:  env.Store, Signer: env.Signer, Outbox: box, Approvers: []nostr.PubKey{env.Owner.Public()}, Timeout: 5 * time.Second, Log: env.Log,
		Directory: directory.New(directory.Options{Relay: env.Client, Self: env.Self(), Log: env.Log}),
		Status:    status.New(status.Options{Store: env.Store, Relay: env.Client, Signer: env.Signer, Outbox: box, Log: env.Log}),
	})
}

func cleanUp(env *buzztest.Env) []message.Request {
	return []message.Request{buzztest.Request(env.Ask(env.Owner, "", "clean up"))}
}

func TestOnlyAnApproversYesToThatRequestCounts(t *testing.T) {
	for name, c := range map[string]struct {
		byOwner  bool
		answers  []string // an emoji is a reaction, and CODE stands for the request's code
		approved bool
		lastLine string
	}{
		"a reaction":        {true, []string{"✅"}, true, "✅ Approved by"},
		"a reply":           {true, []string{"@Hermes approve CODE"}, true, "✅ Approved by"},
		"a no":              {true, []string{"deny CODE"}, false, "❌ Denied by"},
		"a yes and a no":    {true, []string{"✅", "deny CODE"}, false, "❌ Denied by"},
		"another code":      {true, []string{"approve G2G2G2G"}, false, status.Expired},
		"somebody else's ✅": {false, []string{"✅", "approve CODE"}, false, status.Expired},
	} {
		t.Run(name, func(t *testing.T) {
			buzztest.Run(t, func(env *buzztest.Env) {
				a, requests, approved := newAsker(env), cleanUp(env), make(chan bool, 1)
				env.Go(func(ctx context.Context) {
					yes, _ := a.Ask(ctx, "c", requests, runtime.Approval{Command: "rm -r build"})
					approved <- yes
				})
				synctest.Wait()
				request, author := env.Posted(nostr.KindMessage)[0], env.Owner
				if !c.byOwner {
					author = env.AddPerson("Mallory")
				}
				code := regexp.MustCompile("`approve (\\w+)`").FindStringSubmatch(request.Content)[1]
				for _, answer := range c.answers {
					if answer == "✅" {
						yes := message.Reaction(env.Channel, request.ID, answer)
						yes.CreatedAt = request.CreatedAt - 1 // so that it is read before any reply
						env.Post(author, yes)
					} else {
						env.Say(author, requests[0].ID, strings.ReplaceAll(answer, "CODE", code))
					}
				}
				check.Equal(env.T, "approved", <-approved, c.approved)
				synctest.Wait()
				check.Contains(env.T, strings.Join(env.Texts(nostr.KindEdit), ""), "rm -r build", c.lastLine)
			})
		})
	}
}

func TestNoOnARequestBeatsAGrantThatWasGivenOnAnother(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		grantor := func() (string, bool) {
			env.Post(env.Owner, message.Reaction(env.Channel, env.Posted(nostr.KindMessage)[0].ID, "❌"))
			return string(env.Owner.Public()), true
		}
		approved, _ := newAsker(env).Ask(context.Background(), "c", cleanUp(env), runtime.Approval{Command: "rm -r build", Kind: "delete", Grantor: grantor})
		check.Equal(env.T, "approved", approved, false)
		synctest.Wait()
		check.Contains(env.T, env.Texts(nostr.KindEdit)[0], "Denied by")
	})
}

func TestKeptPostServesOnlyItsOwnRequestAndCommand(t *testing.T) {
	first := runtime.Approval{ID: "run/1", Command: "rm -r build"}
	for name, c := range map[string]struct {
		next runtime.Approval
		kept bool
	}{
		"the same":        {first, true},
		"another request": {runtime.Approval{ID: "run/2", Command: first.Command}, false},
		"another command": {runtime.Approval{ID: first.ID, Command: "rm -r src"}, false},
		"no id":           {runtime.Approval{Command: first.Command}, false},
	} {
		t.Run(name, func(t *testing.T) {
			buzztest.Run(t, func(env *buzztest.Env) {
				a, requests, left := newAsker(env), cleanUp(env), first
				left.Deliver = func(runtime.Answer) runtime.Outcome { return runtime.Outcome{Release: runtime.StillWaiting} }
				a.Ask(context.Background(), "c", requests, left)
				env.Post(env.Owner, message.Reaction(env.Channel, env.Posted(nostr.KindMessage)[0].ID, "✅"))
				approved, _ := a.Ask(context.Background(), "c", requests, c.next)
				check.Equal(env.T, "approved", approved, c.kept)
				check.Equal(env.T, "posted once", len(env.Posted(nostr.KindMessage)) == 1, c.kept)
			})
		})
	}
}

func TestRefusingAKeptRequestDoesNotCallItDeniedIfAYesMayHaveBeenSent(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		a, requests := newAsker(env), cleanUp(env)
		killed := runtime.Approval{ID: "run/1", Command: "rm -r build", Deliver: func(runtime.Answer) runtime.Outcome {
			goruntime.Goexit() // as the yes is on its way
			return runtime.Outcome{}
		}}
		ended := make(chan struct{})
		env.Go(func(ctx context.Context) {
			defer close(ended)
			a.Ask(ctx, "c", requests, killed)
		})
		synctest.Wait()
		env.Post(env.Owner, message.Reaction(env.Channel, env.Posted(nostr.KindMessage)[0].ID, "✅"))
		<-ended
		a.Ask(context.Background(), "c", requests, runtime.Approval{ID: killed.ID, Command: killed.Command, Refusal: "I lost track of the run"})
		synctest.Wait()
		said := strings.Join(append(env.Texts(nostr.KindMessage), env.Texts(nostr.KindEdit)...), "\n")
		check.Contains(env.T, said, "said yes, but I cannot tell whether the command ran")
		check.Lacks(env.T, said, "I denied it")
	})
}
