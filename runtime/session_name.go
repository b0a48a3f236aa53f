package runtime

import (
	"crypto/rand"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/store"
)

// The backend's name for a listed session holds the session's id, so that another machine can find it
// and can tell it from everything else on that backend: buzz-chat-ID at first, and buzz-chat-ID.N after
// /new. N is the time of that /new, so two machines never give one name to different memories.
const (
	listedPrefix = "buzz-chat-"
	// maxListedName leaves room in the 255 bytes of a file name, since Hermes names files after sessions.
	maxListedName = 200
)

// listedName is the backend's name for one memory of a listed session.
type listedName struct {
	id         ConversationID
	generation int64 // 0 until the first /new
}

// session spells the name. It reports false if the id is too long for that.
func (n listedName) session() (SessionID, bool) {
	name := []byte(listedPrefix)
	for _, c := range []byte(n.id) {
		if c == '-' || '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' {
			name = append(name, c)
		} else {
			name = fmt.Appendf(name, "_%02x", c)
		}
	}
	fits := len(name) <= maxListedName
	if n.generation > 0 {
		name = fmt.Appendf(name, ".%d", n.generation)
	}
	return SessionID(name), fits
}

// parseListedName accepts only what [listedName.session] gives.
func parseListedName(session SessionID) (listedName, bool) {
	escaped, number, _ := strings.Cut(strings.TrimPrefix(string(session), listedPrefix), ".")
	id, _ := url.PathUnescape(strings.ReplaceAll(escaped, "_", "%")) // any fault shows when the name is spelled again
	generation, _ := strconv.ParseInt(number, 10, 64)
	name := listedName{ConversationID(id), generation}
	if spelled, fits := name.session(); !fits || spelled != session || id == "" {
		return listedName{}, false
	}
	return name, true
}

// isBuzzConversation reports whether an id is spelled as those of a Buzz thread, channel or DM are.
func isBuzzConversation(id ConversationID) bool {
	parts := strings.Split(strings.TrimPrefix(string(id), "guests/"), "/")
	agent, found := strings.CutPrefix(parts[0], "agent-")
	return found && len(parts) == 3 && (agent == "keyless" || strings.Trim(agent, "0123456789abcdef") == "")
}

// isForeign reports whether a conversation is not a user's session. That of a job is known by its random memory.
func isForeign(c store.Conversation, stored bool) bool {
	return isBuzzConversation(c.ID) || stored && !c.Listed && c.Session != store.SessionNamedAfter(c.ID)
}

func randomSession() SessionID { return SessionID("buzz-" + strings.ToLower(rand.Text())) }

// nextSession returns a name for the memory with which a conversation starts afresh.
func nextSession(c store.Conversation) SessionID {
	current, _ := parseListedName(c.Session)
	next, fits := listedName{c.ID, max(time.Now().UnixMilli(), current.generation+1)}.session()
	if !c.Listed || !fits {
		return randomSession()
	}
	return next
}
