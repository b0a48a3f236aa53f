package prompt

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func attach(env *buzztest.Env, name string, data []byte) nostr.Tag {
	blob := env.Relay.PutBlob(data)
	blob.Name = name
	return blob.Tag()
}

func attachImage(env *buzztest.Env, name string, side int) nostr.Tag {
	var file bytes.Buffer
	check.NoError(env.T, png.Encode(&file, image.NewGray(image.Rect(0, 0, side, side))))
	return attach(env, name, file.Bytes())
}

func replyTo(env *buzztest.Env, root, parent nostr.ID, text string) nostr.Event {
	return env.Post(env.Owner, message.Place{Channel: env.Channel, Thread: nostr.Thread{Root: root, Parent: parent}}.Event(text))
}

func TestReplyNamesAndQuotesTheMessageThatItPointsAt(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		ann := env.AddPerson("Ann")
		root := env.Say(ann, "", "plans")
		plan := env.Say(ann, root.ID, "plan B")
		first := promptFor(env, replyTo(env, root.ID, plan.ID, "is this safe?"))
		check.Matches(env.T, first, `Request from .*replying to message `+string(plan.ID))
		check.Equal(env.T, "times quoted", strings.Count(first, "> plan B"), 1)

		env.Post(ann, message.Edit(&plan, "plan C"))
		time.Sleep(time.Hour)
		check.Matches(env.T, promptFor(env, env.Ask(env.Owner, root.ID, "something else")), `new text of message `+string(plan.ID)+`.*\n> plan C`)
		later := promptFor(env, replyTo(env, root.ID, plan.ID, "do this"))
		check.Matches(env.T, later, `Message `+string(plan.ID)+`, which a request replies to, is from "Ann".*\n> plan C\n`)
		check.Equal(env.T, "taken for the message itself", Quotes(later, plan.ID), false)

		request := replyTo(env, root.ID, plan.ID, "and again")
		env.Post(ann, message.Deletion(&plan))
		check.Contains(env.T, promptFor(env, request), "may have been deleted")
	})
}

func TestReplyInADirectMessageQuotesOurOwnAnswer(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		inDM := func(e nostr.Event) string {
			r := buzztest.Request(e)
			r.Place = message.ReplyPlace(&e, true)
			return inputFor(env, r).Text
		}
		question := env.Ask(env.Owner, "", "options?")
		inDM(question)
		answer := env.Say(env.Signer.Key, "", "use rsync", nostr.Tag{"trigger", string(question.ID)})
		check.Matches(env.T, inDM(env.Ask(env.Owner, answer.ID, "why?")), `replies to, is from .*\(you, .*\n> use rsync`)
	})
}

func TestFullPageOfAThreadIsAnnouncedOnlyWhenSomethingIsMissed(t *testing.T) {
	buzztest.Run(t, func(env *buzztest.Env) {
		root := env.Ask(env.Owner, "", "start")
		promptFor(env, root)
		for range threadMessages + 5 {
			time.Sleep(time.Second)
			env.Say(env.Owner, root.ID, "/stop") // takes a place in the page, and none in the budget
		}
		check.Contains(env.T, promptFor(env, env.Ask(env.Owner, root.ID, "one")), "older messages are left out")
		check.Lacks(env.T, promptFor(env, env.Ask(env.Owner, root.ID, "two")), "left out")
	})
}

func TestImagesAreShownAgainForAWhile(t *testing.T) {
	for name, c := range map[string]struct {
		then func(*buzztest.Env, nostr.Event)
		want string
	}{
		"five more turns": {func(*buzztest.Env, nostr.Event) {}, "1111100"},
		"a day":           {func(*buzztest.Env, nostr.Event) { time.Sleep(25 * time.Hour) }, "0000000"},
		"until deleted":   {func(env *buzztest.Env, e nostr.Event) { env.Post(env.Owner, message.Deletion(&e)) }, "0000000"},
	} {
		buzztest.Run(t, func(env *buzztest.Env) {
			root := env.Say(env.Owner, "", "the root")
			shot := env.Say(env.Owner, root.ID, "look", attachImage(env, "shot.png", 4), attach(env, "a.log", []byte("error 42")))
			check.Contains(env.T, promptFor(env, shot), "is image 1", "error 42")
			c.then(env, shot)
			var shown string
			for range len(c.want) {
				input := inputFor(env, buzztest.Request(env.Ask(env.Owner, root.ID, "and?")))
				check.Lacks(env.T, input.Text, "a.log")
				shown += fmt.Sprint(len(input.Images))
			}
			check.Equal(env.T, name, shown, c.want)
		})
	}
}

func TestBackgroundKeepsToItsBudgetAndNamesEveryFile(t *testing.T) {
	const notes, imageBytes = 1500, 3 << 10 // the place, the request and what is said to be left out
	buzztest.Check(t, func(t *rapid.T, env *buzztest.Env) {
		text := func(most int) string {
			return "." + strings.Repeat(rapid.SampledFrom([]string{"x", "\n"}).Draw(t, "unit"), rapid.SampledFrom([]int{1, most / 10, most}).Draw(t, "size"))
		}
		root := env.Say(env.Owner, "", "the root"+text(20_000))
		var names []string
		for i := range rapid.IntRange(0, 6).Draw(t, "messages") {
			name := fmt.Sprint("file", i)
			tag := attachImage(env, name, i+1)
			if rapid.Bool().Draw(t, "text file") {
				tag = attach(env, name, []byte(name+text(50_000)))
			}
			names = append(names, name)
			env.Say(env.Owner, root.ID, text(20_000), tag)
		}
		input := inputFor(env, buzztest.Request(env.Ask(env.Owner, root.ID, "well?")))
		if size := len(input.Text) + imageBytes*len(input.Images); size > backgroundBytes+notes {
			t.Errorf("the input has %d bytes", size)
		}
		check.Contains(t, input.Text, append(names, "> the root", "> well?")...)
	})
}
