package approval

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/directory"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/buzz/status"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
)

const (
	// noticePurpose is the value of a request's notice tag.
	noticePurpose = "approval"
	// maxNames is how many people a post names in one sentence.
	maxNames = 5
)

// newPost returns the request that the thread sees.
func (a *Asker) newPost(p message.Place, req runtime.Approval, who audience) status.Post {
	text := describe(req) + who.describeAbsent(a.opts.Directory)
	question := status.Question{Request: requestKey(req), Code: newCode(), Expires: time.Now().Add(a.opts.Timeout).UnixMilli()}
	return a.sign(status.Post{Place: p, Text: text, Question: question}, req, who.present)
}

// newCopy returns the request as an approver sees it who is not in its channel. It tells who asked for the
// work, and neither what they wrote nor which channel that is.
func (a *Asker) newCopy(request status.Post, req runtime.Approval, askers []nostr.PubKey, to absentApprover) status.Post {
	where := "a private channel that you are not in"
	if request.Place.DM {
		where = "a direct message with me"
	}
	text := fmt.Sprintf("%s\n\nIt is for work that %s asked for in %s.", describe(req), cmp.Or(names(a.opts.Directory, askers), "somebody"), where)
	return a.sign(status.Post{Place: message.Place{Channel: to.dm, DM: true}, Text: text, Question: request.Question}, req, []nostr.PubKey{to.key})
}

func (a *Asker) sign(post status.Post, req runtime.Approval, notify []nostr.PubKey) status.Post {
	post.Event = a.opts.Signer.Sign(post.Place.Event(post.Text+"\n\n"+howToAnswer(post.Question, req), requestTags(notify)...))
	return post
}

func requestTags(notify []nostr.PubKey) nostr.Tags {
	tags := nostr.Tags{message.NoticeTag(noticePurpose)}
	for _, key := range notify {
		tags = append(tags, nostr.Tag{"p", string(key)})
	}
	return tags
}

func describe(req runtime.Approval) string {
	shown := markdown.Visible(req.Command)
	text := fmt.Sprintf("🔐 May I run this? Reason: %s\n\n%s", quote(cmp.Or(req.Reason, "none given")), markdown.Fence(shown, ""))
	if shown != req.Command {
		text += "\n\nIt contains invisible characters, shown here as escapes."
	}
	return text
}

func quote(words string) string { return markdown.Code(fmt.Sprintf("%.500s", markdown.Visible(words))) }

func howToAnswer(q status.Question, req runtime.Approval) string {
	deadline := time.UnixMilli(q.Expires)
	if !req.Deadline.IsZero() && req.Deadline.Before(deadline) {
		deadline = req.Deadline
	}
	text := runtime.DescribeDeadline(deadline.UTC())
	if req.Deadline.IsZero() {
		text += " Hermes may stop waiting sooner."
	}
	if req.Kind != "" {
		text += fmt.Sprintf("\n\nTo allow all commands of this kind (%s) for the rest of this turn, whatever their paths and arguments, react with %s or reply `approve %s all`.",
			quote(req.Kind), wholeKindEmoji, q.Code)
	}
	return fmt.Sprintf("%s\n\nFor this command, react with ✅ or ❌, or reply `approve %s` or `deny %[2]s`.", text, q.Code)
}

// names lists people without mentioning them, as far as the cache knows their names.
func names(dir *directory.Directory, keys []nostr.PubKey) string {
	var list []string
	for _, key := range slices.Compact(slices.Sorted(slices.Values(keys))) {
		list = append(list, markdown.Code(cmp.Or(dir.Person(key).Name, key.Npub())))
	}
	if len(list) > maxNames {
		list = append(list[:maxNames], "others")
	}
	return strings.Join(list, " and ")
}

// closingLine says who answered a request, under the given name, and what really happened.
func closingLine(v vote, name string, outcome runtime.Outcome) string {
	var line string
	switch released, unsure := outcome.Release == runtime.Released, outcome.Release == runtime.MaybeReleased; {
	case v.Approve && released && v.WholeKind:
		line = "✅ Approved by " + name + "."
	case v.Approve && released && v.how == runtime.ByGrant:
		line = "✅ Approved by " + name + ", with all of its kind."
	case v.Approve && released:
		line = "✅ Approved by " + name + ", for this once."
	case v.Approve && unsure:
		line = "⚠️ " + name + " said yes, but I cannot tell whether the command ran."
	case v.Approve:
		line = "⌛ " + name + " said yes, but that did not reach Hermes in time: the command was not run."
	case released:
		line = "⚠️ The command ran."
	case unsure:
		line = "⚠️ I cannot tell whether the command ran."
	case v.by != "":
		line = "❌ Denied by " + name + "."
	default:
		line = status.Expired
	}
	if v.WholeKind {
		line += " All commands of this kind are allowed for the rest of this turn."
	}
	return strings.TrimSpace(line + " " + outcome.Detail)
}
