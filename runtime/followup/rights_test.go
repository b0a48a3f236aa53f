package followup_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/buzz"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

func TestAJobIsPausedWhenAnybodyLeavesWhoMadeResumedOrChangedIt(t *testing.T) {
	run(t, hermestest.Classic, func(w *world) {
		ann, bob, cy := w.AddPerson("Ann"), w.AddPerson("Bob"), w.AddPerson("Cy")
		team := w.AddTeam(ann, bob, cy)
		w.kill()
		w.rights, w.pooled = rights.Policy{Audience: rights.OwnerOnly, Owner: w.Owner.Public(), Team: team}, true
		w.start()
		killFirst := w.kill
		time.Sleep(promptly)
		w.start() // it does not have the lock under which rights are reviewed
		ask := func(author *nostr.SecretKey, root nostr.ID, text string) nostr.Event {
			e := w.Ask(author, root, text)
			check.NoError(w.T, w.agent.Submit(context.Background(), buzz.Batch{Events: []nostr.Event{e}}))
			time.Sleep(promptly)
			return e
		}
		root := ask(ann, "", schedule(daily, "hi", ""))
		change := func(author *nostr.SecretKey, how string) {
			ask(author, root.ID, fmt.Sprintf(`call cronjob {"job_id":%q,%s}`, w.hermes.Jobs.IDs()[0], how))
		}
		pausesAfterRemoving := func(member *nostr.SecretKey) int {
			w.Relay.RemoveMember(team, member.Public())
			time.Sleep(10 * time.Second)
			return strings.Count(strings.Join(w.thread(root), "|"), "I have paused")
		}
		check.Equal(w.T, "pauses once its maker has left", pausesAfterRemoving(ann), 1)
		killFirst()
		change(bob, `"action":"resume"`)
		check.Equal(w.T, "pauses once its maker is gone for good", pausesAfterRemoving(ann), 1)
		check.Equal(w.T, "pauses once who resumed it has left", pausesAfterRemoving(bob), 2)
		change(w.Owner, `"action":"resume"`)
		change(cy, `"action":"update","prompt":"ho"`)
		check.Equal(w.T, "pauses once who changed it has left", pausesAfterRemoving(cy), 3)
	})
}
