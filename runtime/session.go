package runtime

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/store"
)

const maxTitle = 80

// SessionOptions describe a new [Session].
type SessionOptions struct {
	ID           ConversationID // "" makes one up; a known id continues that session's memory
	Cwd          string
	Instructions string // the client's system prompt
	Listed       bool   // whether [Runtime.Sessions] shows it and it is kept for good
}

// Session is a conversation with one user, in an editor, a terminal or a script. Its methods are
// safe for concurrent use; turns run one at a time, in no promised order.
type Session struct {
	rt   *Runtime
	opts SessionOptions

	corrections corrections
	warned      atomic.Bool // the [Safeguard] has been asked for its warning

	mu     sync.Mutex
	choice Choice
	title  string
	saved  bool
}

// NewSession returns a session. Nothing is stored before its first prompt or [Session.Save].
func (rt *Runtime) NewSession(opts SessionOptions) *Session {
	opts.ID = cmp.Or(opts.ID, ConversationID(strings.ToLower(rand.Text())))
	return &Session{rt: rt, opts: opts}
}

// ID returns the session's id.
func (s *Session) ID() ConversationID { return s.opts.ID }

// Instructions returns the client's system prompt.
func (s *Session) Instructions() string { return s.opts.Instructions }

// Title returns the start of the first prompt, or "" before it.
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
	if err := s.rt.checkChoice(ctx, c); err != nil {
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
	s.adopt(tx.UpdateConversation(s.opts.ID, func(c *store.Conversation) {
		c.Model, c.Effort = cmp.Or(choice.Model, c.Model), cmp.Or(choice.Effort, c.Effort)
		c.Cwd, c.Instructions = cmp.Or(s.opts.Cwd, c.Cwd), s.rt.Mask(cmp.Or(s.opts.Instructions, c.Instructions))
		c.Listed = c.Listed || s.opts.Listed
		if c.Listed && c.Title == "" {
			line, _, _ := strings.Cut(strings.TrimSpace(prompt), "\n")
			c.Title = fmt.Sprintf("%.*s", maxTitle, strings.TrimSpace(s.rt.Mask(line)))
		}
	}))
}

func (s *Session) adopt(c store.Conversation) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.choice, s.title, s.saved = Choice{c.Model, c.Effort}, c.Title, true
}
