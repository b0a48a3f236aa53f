package store

type (
	// ConversationID names a series of turns that share memory.
	ConversationID string
	// SessionID names a conversation's memory on the backend.
	SessionID string
	// RunID names one run on the backend.
	RunID string
)
