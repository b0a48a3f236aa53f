package hires

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/buzz/approval"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// maxTask is how many bytes of a task are shown. All of that post then fits in a model's background.
	maxTask = 10_000
	// maxWord is how many characters of an id or another short field are shown, and maxReason of an error.
	maxWord, maxReason = 80, 500
)

// texts writes the posts. All that comes from the daemon may be a stranger's, and goes through quote or code.
type texts struct {
	mask func(string) string
}

// inert hides secrets first, since the rest may change their spelling.
func (t texts) inert(text string) string { return markdown.Inert(markdown.Visible(t.mask(text))) }

func (t texts) code(text string, limit int) string {
	return markdown.Code(t.inert(textutil.Shorten(t.mask(text), limit)))
}

// name names a hire at the start of a sentence. Each post has it, since one may end up outside its thread.
func (t texts) name(h arc402.Hire) string {
	if h.ID == "" {
		return "The job for agreement " + t.code(h.Agreement, maxWord)
	}
	return "Hire " + t.code(h.ID, maxWord)
}

// introduce returns a thread's first post.
func (t texts) introduce(h *hire) string {
	text := t.describe(h.Hire)
	switch {
	case h.Hire.ID == "":
		return text + "\n\nI do not know which hire it belongs to."
	case !h.Hire.Listed():
		return text + "\n\nI cannot open the daemon's socket, so I see no more of it, and nobody can decide on it here. My log says why."
	case h.Hire.Status == arc402.Accepted:
		return text + "\n\nThe daemon has accepted it."
	case h.isPending():
		return text + "\n\nThe daemon holds it for approval, which is asked for in this thread."
	}
	return text
}

// describe returns who asks for what, at which price and by when, as far as that is known.
func (t texts) describe(h arc402.Hire) string {
	lines := []string{"💼 **ARC-402:** " + t.name(h), ""}
	add := func(label, value, after string) {
		if value != "" {
			lines = append(lines, "- "+label+": "+t.code(value, maxWord)+after)
		}
	}
	add("From", h.Hirer, "")
	add("Service", h.Capability, "")
	add("Price", h.Price, " ETH, as the hirer states it")
	if h.Listed() && h.Price == "" {
		lines = append(lines, "- Price: the daemon has recorded none")
	}
	if h.Listed() {
		lines = append(lines, "- Deadline: "+deadline(h.Deadline))
		add("Agreement", h.Agreement, "")
	}
	text := strings.TrimSpace(strings.Join(lines, "\n"))
	task := strings.TrimSpace(strings.ReplaceAll(h.Task, "\r\n", "\n"))
	quote, whole := markdown.QuoteWithin(markdown.Flat(t.inert(task)), maxTask)
	if task != "" {
		text += "\n\nThe task, in the hirer's words:\n\n" + quote
	}
	if !whole || len(h.Task) > maxTask {
		text += "\n\n⚠️ The task is longer, and the rest is not shown."
	}
	return text
}

func deadline(at time.Time) string {
	if at.IsZero() {
		return "none"
	}
	return at.UTC().Format("2006-01-02 15:04 UTC")
}

func (t texts) question(h *hire) string {
	text := "🔐 May the daemon accept hire " + t.code(h.Hire.ID, maxWord) + "? A yes commits its wallet to the agreement."
	if !h.Hire.HasAgreement() {
		text += "\n\n⚠️ It names no agreement on the chain, so no payment is held for it. Accepting such a hire can crash the daemon."
	}
	return text
}

func (t texts) step(h *hire, s step) string {
	name := t.name(h.Hire)
	switch s {
	case details:
		return t.describe(h.Hire)
	case noApprover:
		return "⚠️ " + name + " stays pending, because no approver is known; set BUZZ_HERMES_APPROVERS."
	case answerWaits:
		return "⏳ " + name + " has its answer, but I cannot reach the daemon. I will pass it on when I can."
	case accepted:
		return "🤝 " + name + " is accepted."
	case notStarted:
		return "⚠️ " + name + " has no job at the daemon's worker, so somebody has to do the work and deliver it. The daemon starts jobs only for hires that it accepts by itself. " +
			"Tell it when this one is done, since it takes only so many at a time."
	case started:
		return "⚙️ " + name + " has started."
	case interrupted:
		return "⚠️ " + name + " was interrupted: the daemon was restarted, and does not take up a job again."
	case delivered:
		return t.delivery(h)
	case uncommitted:
		return "⚠️ " + name + " is done, but the daemon has not sent its root hash to the chain. Its log says why, and how to deliver by hand."
	case failed:
		reason, _ := h.failure()
		return "❌ " + name + " failed: " + t.code(cmp.Or(reason, "no reason was given"), maxReason)
	case rejected:
		return "❌ " + name + " is rejected" + t.rejection(h.Hire.Reason)
	default:
		if !h.Hire.Listed() { // if its event named the agreement, the daemon could not be asked for it
			return "⚠️ " + name + " is neither pending nor active at the daemon, and I cannot tell what became of it."
		}
		return "⚠️ " + name + " is no longer known to the daemon."
	}
}

func (t texts) delivery(h *hire) string {
	switch name := t.name(h.Hire); {
	case h.Job.Root != "":
		return "📦 " + name + " is delivered. Root hash: " + t.code(h.Job.Root, maxWord)
	case h.NoFiles:
		return "⚠️ " + name + " is marked as delivered, but the daemon has no files for it."
	default:
		return "📦 " + name + " is done, but the daemon has given no root hash. Its log says whether that reached the chain."
	}
}

// rejection ends the sentence that says that a hire is rejected.
func (t texts) rejection(reason string) string {
	switch {
	case reason == "", strings.HasPrefix(reason, deniedPrefix):
		return "."
	case reason == timedOut:
		return ": nobody answered before its deadline came near."
	}
	return ": " + t.code(reason, maxReason)
}

// refused is the last line of a request whose answer the daemon did not take. Name is the approver's.
func (t texts) refused(h *hire, name string) string {
	return "⚠️ The answer of " + name + " was not taken, and the hire is still pending: " + t.code(h.Refusal, maxReason)
}

// closingLine says who answered a request, under the given name, and what the daemon did. Answer may be nil.
func closingLine(answer *approval.Answer, name string, release record.Release) string {
	outcome := map[record.Release]string{
		record.Released: "the daemon had accepted the hire",
		record.Withheld: "the daemon had rejected the hire",
		record.Maybe:    "the daemon no longer held the hire",
	}[release]
	switch {
	case answer == nil:
		return "⌛ Closed without an answer here: " + outcome + "."
	case answer.Yes && release == record.Released:
		return "✅ Approved by " + name + "."
	case !answer.Yes && release == record.Withheld:
		return "❌ Denied by " + name + "."
	case answer.Yes:
		return "⚠️ " + name + " said yes, but " + outcome + "."
	}
	return "⚠️ " + name + " said no, but " + outcome + "."
}

// summary describes a hire for the history.
func summary(h arc402.Hire) string {
	word := func(text string) string { return textutil.Shorten(text, maxWord) }
	return fmt.Sprintf("accept hire %q from %q: agreement %q, service %q, price %q", word(h.ID), word(h.Hirer), word(h.Agreement), word(h.Capability), word(h.Price))
}

func backlogText() string {
	return fmt.Sprintf("⚠️ Some ARC-402 hires have no thread yet. I open at most %d an hour, and ask about at most %d at a time. The others stay at the daemon, and follow when there is room.",
		maxThreadsAnHour, maxPending)
}
