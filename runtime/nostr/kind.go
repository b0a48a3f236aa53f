package nostr

// Kind says what an event is.
type Kind int

// The kinds that we read or write on a Buzz relay.
const (
	KindProfile       Kind = 0
	KindDelete        Kind = 5
	KindReaction      Kind = 7
	KindMessage       Kind = 9
	KindAddMember     Kind = 9000
	KindGroupDelete   Kind = 9005
	KindJoin          Kind = 9021
	KindAgentRecord   Kind = 10100
	KindPresence      Kind = 20001
	KindTyping        Kind = 20002
	KindSocketAuth    Kind = 22242
	KindActivity      Kind = 24200
	KindMediaAuth     Kind = 24242
	KindHTTPAuth      Kind = 27235
	KindWorkflow      Kind = 30620
	KindChannel       Kind = 39000
	KindMembers       Kind = 39002
	KindRichMessage   Kind = 40002
	KindEdit          Kind = 40003
	KindDiff          Kind = 40008
	KindSystemMessage Kind = 40099
	KindCanvas        Kind = 40100
	KindOpenDM        Kind = 41010
	KindMemberAdded   Kind = 44100
	KindMemberRemoved Kind = 44101
	KindForumPost     Kind = 45001
	KindForumComment  Kind = 45003
)

// MessageKinds lists the kinds that people read as messages in a channel.
func MessageKinds() []Kind {
	return []Kind{KindMessage, KindRichMessage, KindDiff, KindForumPost, KindForumComment}
}
