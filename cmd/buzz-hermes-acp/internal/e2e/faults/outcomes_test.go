package faults

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

type tally struct {
	answered                        int
	workReported, workNoticed       int
	noticed                         []notice
	lost, doubled, rerun, misplaced []nostr.ID
}

// notice is what one mention was told in place of an answer.
type notice struct {
	mention nostr.ID
	text    string
}

var (
	foldedCount = regexp.MustCompile(`last (\d+) messages`)
	eventID     = regexp.MustCompile(`[0-9a-f]{64}`)
)

// messagesCovered returns how many messages a notice, or an edit of one, says that it is about.
func messagesCovered(e nostr.Event) int {
	if match := foldedCount.FindStringSubmatch(e.Content); match != nil {
		n, _ := strconv.Atoi(match[1])
		return n
	}
	return 1
}

func (f *faultInjector) tally() (t tally) {
	answers, notices := map[nostr.ID][]nostr.Event{}, map[nostr.ID][]string{} // by thread, a text for each message covered
	folded := map[string]int{}
	for _, edit := range f.env.Relay.Events(nostr.Filter{Kinds: []nostr.Kind{nostr.KindEdit}}) {
		folded[edit.Tags.Value("e")] = max(messagesCovered(edit), folded[edit.Tags.Value("e")])
	}
	for _, e := range f.env.Posts.Messages() {
		for _, tag := range e.Tags.Named("trigger") {
			answers[nostr.ID(tag[1])] = append(answers[nostr.ID(tag[1])], e)
		}
		if e.Tags.Has("notice", "failure") {
			for range max(messagesCovered(e), folded[string(e.ID)]) {
				notices[e.Thread().Root] = append(notices[e.Thread().Root], e.Content)
			}
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.mentions {
		if f.runs[m.ID] > 1 {
			t.rerun = append(t.rerun, m.ID)
		}
		switch got := answers[m.ID]; {
		case len(got) > 1:
			t.doubled = append(t.doubled, m.ID)
		case len(got) == 0 && len(notices[rootOf(m)]) > 0:
			t.noticed = append(t.noticed, notice{m.ID, notices[rootOf(m)][0]})
			notices[rootOf(m)] = notices[rootOf(m)][1:]
		case len(got) == 0:
			t.lost = append(t.lost, m.ID)
		case got[0].Channel() != m.Channel() || got[0].Thread().Root != rootOf(m) || got[0].Verify() != nil:
			t.misplaced = append(t.misplaced, m.ID)
		default:
			t.answered++
		}
		for _, e := range answers[m.ID] {
			// Every id in an answer's text is one that it is tagged with.
			for _, id := range eventID.FindAllString(e.Content, -1) {
				if !e.Tags.Has("trigger", id) {
					t.misplaced = append(t.misplaced, m.ID)
				}
			}
		}
	}
	f.tallyWork(&t, f.env.Posts.Messages(), notices)
	return t
}

// checkOutcomes asserts that every mention ended in an answer or a notice, ran and was answered at most
// once, and was answered where it asked. Nearly all must have been answered.
func (f *faultInjector) checkOutcomes(leastKills int) {
	f.env.T.Helper()
	t := f.tally()
	f.env.T.Logf("%d mentions, %d kills, %d restarts of Hermes, %d of the relay: %d answered, %d told why not, %d lost, %d answered twice, %d run twice, %d misplaced",
		len(f.mentions), f.kills, f.hermes.count, f.relay.count, t.answered, len(t.noticed), len(t.lost), len(t.doubled), len(t.rerun), len(t.misplaced))
	f.env.T.Logf("%d jobs, processes and delegated tasks: %d reported, %d told why not", len(f.work), t.workReported, t.workNoticed)
	if len(t.lost)+len(t.doubled)+len(t.rerun)+len(t.misplaced) > 0 {
		f.env.T.Errorf("lost %v, answered twice %v, run twice %v, misplaced %v", t.lost, t.doubled, t.rerun, t.misplaced)
	}
	for _, n := range t.noticed {
		f.env.T.Logf("%.8s was told: %s Cause: %s.", n.mention, n.text, f.causeOfNotice(n.mention))
	}
	if allowed := max(len(f.mentions)/200, 1); len(t.noticed) > allowed {
		f.env.T.Errorf("%d mentions were not answered, and at most %d may be", len(t.noticed), allowed)
	}
	check.Eventually(f.env.T, "every status message to go", func() bool { return len(f.env.Posts.Statuses()) == 0 })
	if f.kills < leastKills || t.workReported == 0 || min(f.hermes.count, f.relay.count) < leastKills/killsPerRestart/2 {
		f.env.T.Errorf("with so few kills and restarts, the run proves too little")
	}
}

// causeOfNotice says what became of each run that Hermes was given for a mention.
func (f *faultInjector) causeOfNotice(mention nostr.ID) string {
	var causes []string
	for _, run := range f.env.Hermes.Runs() {
		if !strings.Contains(run.Input, ", id "+string(mention)+":") { // also as the request that a run continues
			continue
		}
		cause := "it ended as " + run.Status
		switch {
		case run.Stopped:
			cause = "the agent stopped it"
		case run.Status == "interrupted" || run.Status == "lost":
			cause = "Hermes crashed during it"
		case run.Status == "cancelled":
			cause = "Hermes cancelled it in order to shut down"
		}
		causes = append(causes, fmt.Sprintf("Hermes had %.12s, and %s", run.ID, cause))
	}
	if len(causes) == 0 {
		return "no request reached Hermes"
	}
	if !f.ran(mention) {
		causes = append(causes, "the model was never asked")
	}
	return strings.Join(causes, "; ")
}
