package acp

import (
	"fmt"

	"buzz-hermes-acp/runtime"
)

// narrator turns the events of one turn, or of one replay, into updates. Each of its methods
// returns once the client has been sent them. It is for one goroutine.
type narrator struct {
	session  *session
	prefix   string // of message ids
	messages int
	speaking string // the kind of chunk that would continue the current message
	spoke    bool   // the agent's message has text
	gap      string // what must come between that text and the next
	calls    map[string]bool
}

func newNarrator(s *session, prefix string) *narrator {
	return &narrator{session: s, prefix: prefix, calls: map[string]bool{}}
}

func (n *narrator) send(u update) {
	n.session.send(u)
	n.session.server.link.out.flush()
}

func (n *narrator) tell(event runtime.Event) {
	c := n.session.client
	switch e := event.(type) {
	case runtime.Text:
		n.say(messageChunk, n.gap+string(e))
		n.spoke, n.gap = true, ""
	case runtime.Thought:
		n.say(thoughtChunk, string(e))
	case runtime.UserText:
		n.speaking = ""
		n.say(userChunk, string(e))
	case runtime.Notice:
		// A client may ignore a notice update, and these must not be missed.
		if n.spoke {
			n.gap = "\n\n"
		}
		n.tell(runtime.Text(e))
		n.gap = "\n\n"
	case runtime.ToolCall:
		if !n.calls[e.ID] {
			n.speaking = ""
		}
		n.send(c.toolCall(e, n.calls[e.ID]))
		n.calls[e.ID] = true
	case runtime.Plan:
		n.send(c.plan(planEntries(e)))
	case runtime.Alive:
		n.send(c.keepalive())
	}
}

// remark tells the user something that is no part of the answer. Without notices it goes in a
// thought, which editors show and which clients that print only the answer leave out.
func (n *narrator) remark(text string) {
	if n.session.client.notices {
		n.send(notice{kind{"notice"}, "info", text})
	} else {
		n.say(thoughtChunk, text+"\n\n")
	}
}

func (n *narrator) say(as, text string) {
	for text != "" {
		var piece string
		piece, text = cut(text, maxFrameText)
		n.add(as, content{Type: "text", Text: piece})
	}
}

func (n *narrator) add(as string, c content) {
	if as != n.speaking {
		n.speaking, n.messages = as, n.messages+1
	}
	n.send(n.session.client.chunk(chunk{kind{as}, fmt.Sprintf("%s-%d", n.prefix, n.messages), c}))
}
