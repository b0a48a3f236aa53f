package runtime

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

// maxTitle is the most characters that Hermes allows in a title.
const maxTitle = 100

// Sessions makes, finds, lists and deletes sessions, on this machine and on a [SessionHost].
// It is safe for concurrent use.
type Sessions struct {
	rt *Runtime
	// laterPages holds the list of sessions while a client pages through it.
	laterPages atomic.Pointer[sessionSet]
}

// SessionOptions describe a new [Session].
type SessionOptions struct {
	ID           ConversationID // "" makes one up; a known id continues that session's memory
	Cwd          string
	Instructions string // the client's system prompt
	Listed       bool   // whether [Sessions.List] shows it and it is kept for good
}

// Session is a conversation with one user, in an editor, a terminal or a script. Its methods are
// safe for concurrent use; turns run one at a time, in no promised order.
type Session struct {
	rt    *Runtime
	opts  SessionOptions
	isNew bool // its id was made up here, so no backend knows it

	located     atomic.Bool // the backend has been asked where the session's memory is
	meter       callMeter
	corrections corrections
	warned      atomic.Bool // the [Safeguard] has been asked for its warning

	mu     sync.Mutex
	choice Choice
	title  string
	saved  bool
}

// New returns a session. Nothing is stored before its first prompt or [Session.Save].
func (ss *Sessions) New(opts SessionOptions) *Session {
	isNew := opts.ID == ""
	opts.ID = cmp.Or(opts.ID, ConversationID(strings.ToLower(rand.Text())))
	return &Session{rt: ss.rt, opts: opts, isNew: isNew}
}

// ID returns the session's id.
func (s *Session) ID() ConversationID { return s.opts.ID }

// Instructions returns the client's system prompt.
func (s *Session) Instructions() string { return s.opts.Instructions }

// Title returns the backend's title for the session, or else the start of the first prompt, or "" before it.
func (s *Session) Title() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.title
}

// Choice returns the model and effort in force. An empty field is the backend's default.
func (s *Session) Choice() Choice {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.choice.or(s.rt.opts.Choice)
}

// Choose changes the fields that c sets, from the next turn on. What the backend does not offer
// is an error that wraps [ErrUnknownChoice].
func (s *Session) Choose(ctx context.Context, c Choice) error {
	if err := s.rt.Models.check(ctx, c); err != nil {
		return err
	}
	s.mu.Lock()
	s.choice = c.or(s.choice)
	saved := s.saved
	s.mu.Unlock()
	if !saved {
		return nil
	}
	return s.Save()
}

// Save stores the session, so that another process can open it before it has had a prompt.
func (s *Session) Save() error { return s.rt.opts.Store.Write(func(tx *store.Tx) { s.save(tx, "") }) }

func (s *Session) save(tx *store.Tx, prompt string) {
	s.mu.Lock()
	choice, first := s.choice, !s.saved
	s.mu.Unlock()
	if first {
		tx.Prune(time.Now())
	} else { // some people use one session for months
		store.RecordsIn(tx).Prune(time.Now())
	}
	_, stored := store.ConversationsIn(tx).Get(s.opts.ID)
	s.adopt(store.ConversationsIn(tx).Update(s.opts.ID, func(c *store.Conversation) {
		if !stored {
			c.Session = s.firstSession()
		}
		c.Model, c.Effort = cmp.Or(choice.Model, c.Model), cmp.Or(choice.Effort, c.Effort)
		c.Cwd, c.Instructions = cmp.Or(s.opts.Cwd, c.Cwd), s.rt.Mask(cmp.Or(s.opts.Instructions, c.Instructions))
		c.Listed = c.Listed || s.opts.Listed
		if c.Listed && c.Title == "" {
			c.Title = s.rt.Sessions.asTitle(prompt)
		}
	}))
}

// firstSession returns the name of the session's first memory. That of a job cannot be derived from its id.
func (s *Session) firstSession() SessionID {
	name, fits := listedName{id: s.opts.ID}.session()
	switch {
	case s.opts.Listed && fits:
		return name
	case s.isNew:
		return randomSession()
	default:
		return store.SessionNamedAfter(s.opts.ID)
	}
}

// asTitle returns the start of a text's first line, without control characters.
func (ss *Sessions) asTitle(text string) string {
	line, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return textutil.OneLine(ss.rt.Mask(line), maxTitle)
}

func (s *Session) adopt(c store.Conversation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.choice, s.title, s.saved = Choice{c.Model, c.Effort}, c.Title, true
}
