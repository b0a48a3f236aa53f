package faults

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/record"
)

// tally is what has become of the mentions, and of the work that their turns left behind.
type tally struct {
	answered                        []answer
	work, workReported, workNoticed int
	noticed                         []notice
	lost, doubled, rerun, misplaced []nostr.ID
}

// answer is the one answer to a mention. Several mentions may share it.
type answer struct {
	nostr.Event
	to mention
}

// notice is what one mention was told in place of an answer.
type notice struct {
	mention nostr.ID
	text    string
}

// doubtedCorrection is in the note under an answer, which then asks for that message again.
const doubtedCorrection = "I cannot confirm that the message sent while I was working reached the run"

// shortRun is the number of mentions below which one notice is more than half a percent.
const shortRun = 200

// unavoidable finds the notices that follow when a kill or a fault hits a submission or a yes, on a Hermes that
// cannot tell a repeat from a new one. To go on would risk running something twice, or unasked.
var unavoidable = regexp.MustCompile(`Hermes was slow to take the yes|may or may not have started`)

var (
	foldedCount = regexp.MustCompile(`last (\d+) messages`)
	link        = regexp.MustCompile(`http\S+`) // a file's has its hash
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

// noticesByThread returns the text of a notice of failure once for each message that it covers.
func (s *scenario) noticesByThread(posts []nostr.Event) map[nostr.ID][]string {
	folded := map[string]int{}
	for _, edit := range s.env.Posts.OfKind(nostr.KindEdit) {
		folded[edit.Tags.Value("e")] = max(messagesCovered(edit), folded[edit.Tags.Value("e")])
	}
	notices := map[nostr.ID][]string{}
	for _, e := range posts {
		if e.Tags.Has("notice", "failure") {
			for range max(messagesCovered(e), folded[string(e.ID)]) {
				notices[e.Thread().Root] = append(notices[e.Thread().Root], e.Content)
			}
		}
	}
	return notices
}

func (s *scenario) tally() (t tally) {
	posts := s.env.Posts.Messages()
	answers, notices := map[nostr.ID][]nostr.Event{}, s.noticesByThread(posts)
	for _, e := range posts {
		for _, tag := range e.Tags.Named("trigger") {
			answers[nostr.ID(tag[1])] = append(answers[nostr.ID(tag[1])], e)
		}
	}
	for _, m := range s.people.mentions() {
		if s.model.readingOf(m.ID).runs > 1 {
			t.rerun = append(t.rerun, m.ID)
		}
		switch got := answers[m.ID]; {
		case len(got) > 1:
			t.doubled = append(t.doubled, m.ID)
		case len(got) == 0 && len(notices[m.root()]) > 0:
			t.noticed = append(t.noticed, notice{m.ID, notices[m.root()][0]})
			notices[m.root()] = notices[m.root()][1:]
		case len(got) == 0:
			t.lost = append(t.lost, m.ID)
		case !belongsTo(got[0], m) && !s.model.hasRead(m.ID) && strings.Contains(got[0].Content, doubtedCorrection):
			t.noticed = append(t.noticed, notice{m.ID, doubtedCorrection + "."})
		case !belongsTo(got[0], m):
			t.misplaced = append(t.misplaced, m.ID)
		default:
			t.answered = append(t.answered, answer{got[0], m})
		}
	}
	s.followUps.addTo(&t, posts, notices)
	return t
}

// belongsTo reports whether an answer is in a mention's thread, and was written by a turn that had read
// that mention and none that the answer is not tagged with.
func belongsTo(e nostr.Event, m mention) bool {
	read := eventID.FindAllString(link.ReplaceAllString(e.Content, ""), -1)
	return e.Channel() == m.Channel() && e.Thread().Root == m.root() && slices.Contains(read, string(m.ID)) &&
		!slices.ContainsFunc(read, func(id string) bool { return !e.Tags.Has("trigger", id) })
}

// checkOutcomes asserts all that must hold in every mode, once the agent has finished its work.
func (s *scenario) checkOutcomes(leastKills int) {
	t, entries := s.tally(), s.env.State.History()
	s.checkMentions(t)
	s.checkReadings()
	s.checkRecord(t.answered, entries)
	s.checkStatusPosts()
	s.files.check(t.answered)
	s.approvals.check(entries)
	if s.people.hermesCanAsk {
		s.questions.check()
	}
	if f := s.faults; f.kills < leastKills || min(f.hermes.count, f.relay.count) < leastKills/killsPerRestart/2 {
		s.env.T.Errorf("with so few kills and restarts, the run proves too little")
	}
}

// wantSome fails a test that never came to use a feature.
func wantSome(t check.T, what string, n int) {
	t.Helper()
	if n == 0 {
		t.Errorf("with no %s, the run proves too little", what)
	}
}

// checkMentions asserts that every mention ended in an answer or a notice, ran and was answered at most
// once, and was answered where it asked. Nearly all must have been answered.
func (s *scenario) checkMentions(t tally) {
	test, mentions := s.env.T, s.people.count()
	test.Logf("%d mentions, %d kills, %d restarts of Hermes, %d of the relay: %d answered, %d told why not, %d lost, %d answered twice, %d run twice, %d misplaced",
		mentions, s.faults.kills, s.faults.hermes.count, s.faults.relay.count,
		len(t.answered), len(t.noticed), len(t.lost), len(t.doubled), len(t.rerun), len(t.misplaced))
	test.Logf("%d jobs, processes and delegated tasks: %d reported, %d told why not", t.work, t.workReported, t.workNoticed)
	if len(t.lost)+len(t.doubled)+len(t.rerun)+len(t.misplaced) > 0 {
		test.Errorf("lost %v, answered twice %v, run twice %v, misplaced %v", t.lost, t.doubled, t.rerun, t.misplaced)
	}
	for _, id := range slices.Concat(t.lost, t.doubled, t.rerun, t.misplaced) {
		s.logThread(id)
	}
	for _, n := range t.noticed {
		test.Logf("%.8s was told: %s Cause: %s.", n.mention, n.text, s.describeRuns(n.mention))
	}
	allowed := max(mentions/200, 1)
	if mentions < shortRun { // too few to average out bad luck, so one in twenty may have it
		unlucky := slices.DeleteFunc(slices.Clone(t.noticed), func(n notice) bool { return !unavoidable.MatchString(n.text) })
		allowed += min(len(unlucky), mentions/20)
	}
	if len(t.noticed) > allowed {
		test.Errorf("%d mentions were not answered, and at most %d may be", len(t.noticed), allowed)
	}
	wantSome(test, "reports of background work", t.workReported)
}

// checkReadings asserts that each mention was a request only to the Hermes of its author's tier.
func (s *scenario) checkReadings() {
	guests, corrections := 0, s.model.countCorrections()
	for _, m := range s.people.mentions() {
		r := s.model.readingOf(m.ID)
		if m.task == guestTask && r.asMember || m.task != guestTask && r.asGuests {
			s.env.T.Errorf("%s reached the wrong Hermes; whether it is a guest's is %t", m.ID, m.task == guestTask)
		}
		if r.asGuests {
			guests++
		}
	}
	s.env.T.Logf("%d requests of guests, and %d corrections", guests, corrections)
	wantSome(s.env.T, "requests of guests", guests)
	wantSome(s.env.T, "corrections", corrections)
}

// checkRecord asserts that each thread has as many answered turns in the record as it has answers.
func (s *scenario) checkRecord(answered []answer, entries []record.Entry) {
	posted, recorded, counted := map[nostr.ID]int{}, map[nostr.ID]int{}, map[nostr.ID]bool{}
	for _, a := range answered {
		if !counted[a.ID] {
			counted[a.ID] = true
			posted[a.to.root()]++
		}
	}
	for _, e := range entries {
		if e.Turn != nil && e.Outcome == record.Answered && (e.Trigger == record.Message || e.Trigger == record.Continuation) {
			recorded[nostr.ID(e.Thread)]++
		}
	}
	for _, m := range s.people.mentions() {
		if posted[m.ID] != recorded[m.ID] {
			s.env.T.Errorf("the thread %s has %d answers, and %d answered turns in the record", m.ID, posted[m.ID], recorded[m.ID])
		}
	}
	s.env.T.Logf("%d entries in the record", len(entries))
}

// checkStatusPosts asserts that the agent has removed every status message and every reaction of its own.
func (s *scenario) checkStatusPosts() {
	posts := s.env.Posts
	check.Eventually(s.env.T, "every status message to go", func() bool { return len(posts.Statuses()) == 0 })
	check.Eventually(s.env.T, "every reaction to go", func() bool { return len(posts.OfKind(nostr.KindReaction)) == 0 })
	removed := slices.DeleteFunc(s.env.Relay.History(posts.Filter()), func(e nostr.Event) bool { return !e.Tags.Has("notice", "progress") })
	s.env.T.Logf("%d status messages", len(removed))
	wantSome(s.env.T, "status messages", len(removed))
}

// logThread prints what is known of a mention that went wrong.
func (s *scenario) logThread(id nostr.ID) {
	m := s.people.find(id)
	if m.ID == "" { // a follow-up
		return
	}
	lines := []string{fmt.Sprintf("%s, of task %d: %s", id, m.task, s.describeRuns(id))}
	for _, e := range s.env.Relay.History(nostr.Filter{Kinds: nostr.MessageKinds(), Refs: []nostr.ID{m.root()}}) {
		lines = append(lines, fmt.Sprintf("%.8s: %.300q %v", e.ID, e.Content, slices.Concat(e.Tags.Named("trigger"), e.Tags.Named("notice"))))
	}
	for line := range strings.SplitSeq(s.env.Log.String(), "\n") {
		if strings.Contains(line, string(m.root())) || strings.Contains(line, string(id)) {
			lines = append(lines, line)
		}
	}
	s.env.T.Logf("%s", strings.Join(lines, "\n"))
}

// describeRuns says what became of each run that Hermes was given for a mention.
func (s *scenario) describeRuns(mention nostr.ID) string {
	var causes []string
	for _, run := range slices.Concat(s.env.Hermes.Runs(), s.env.Hermes.Profiles.Get(guestProfile).Runs()) {
		input := strings.Join(append([]string{run.Input}, run.Steers...), "\n")
		if !slices.Contains(requestsIn(input, newRequest), mention) && !slices.Contains(requestsIn(input, interruptedRequest), mention) {
			continue
		}
		cause := "it ended as " + run.Status
		switch {
		case run.Stopped:
			cause = "the agent stopped it"
		case run.Crashed:
			cause = "Hermes crashed during it"
		case run.Status == "cancelled":
			cause = "Hermes cancelled it in order to shut down"
		}
		causes = append(causes, fmt.Sprintf("Hermes had %.12s, and %s", run.ID, cause))
	}
	if len(causes) == 0 {
		return "no request reached Hermes"
	}
	if !s.model.hasRead(mention) {
		causes = append(causes, "the model was never asked")
	}
	return strings.Join(causes, "; ")
}
