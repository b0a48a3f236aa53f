package status

import (
	"cmp"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/store"
)

// Unanswered ends a question of the model's that nobody answered.
const Unanswered = "⌛ Closed without an answer."

// Answering is what any process needs to recognise the answer to a question of the model's, and that
// answer once there is one. Its JSON is part of the state's format.
type Answering struct {
	People   []nostr.PubKey `json:"people"` // who may answer
	Choices  []string       `json:"choices,omitempty"`
	Multiple bool           `json:"multiple,omitempty"`
	// An answer is dated Since or later, and is none of Earlier, which were written before the question.
	Since   nostr.Timestamp `json:"since"`
	Earlier []nostr.ID      `json:"earlier,omitempty"`

	By    nostr.PubKey  `json:"by,omitempty"`
	Reply runtime.Reply `json:"reply,omitempty"`
}

// ModelQuestions returns a conversation's open posts that hold a question of the model's.
func ModelQuestions(tx *store.Tx, id store.ConversationID) []Post {
	return openPosts(tx, id, store.QuestionPost)
}

func openPosts(tx *store.Tx, id store.ConversationID, purpose store.Purpose) (posts []Post) {
	for _, row := range store.StatusPostsIn(tx).OfConversation(id) {
		if row.Purpose == purpose {
			posts = append(posts, message.Decode[Post](row.Body))
		}
	}
	return posts
}

// CloseModelQuestions ends the posts of [ModelQuestions], for which no backend waits any more.
func (s *Poster) CloseModelQuestions(tx *store.Tx, id store.ConversationID) {
	for _, p := range ModelQuestions(tx, id) {
		s.Conclude(tx, id, p.Event.ID, cmp.Or(p.Question.Closing, Unanswered))
	}
}
