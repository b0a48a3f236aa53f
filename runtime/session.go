package runtime

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"buzz-hermes-acp/runtime/delivery"
	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/store"
)

// DeliveryInstruction tells the model how to hand over files without a shared disk.
const DeliveryInstruction = `To hand over text files, end your answer with ` +
	`<arc402_delivery>{"files":[{"name":"report.csv","content":"…"}]}</arc402_delivery>, outside any code block.`

const (
	sessionInstructions = "Your answers are shown as Markdown, so use it, whatever you were told about plain text. " + DeliveryInstruction
	sessionsPerPage     = 100
	maxTitle            = 80
)

// ErrNoSession means that no session has the given id.
var ErrNoSession = errors.New("no such session")

// File is a file that an answer delivered.
type File = delivery.File

// Delivery separates the answer's text from the files that it delivers. The notes say which
// files could not be delivered, or given to [Front.Attach]. The text keeps its paths if one was not.
func (r Result) Delivery() (text string, files []File, notes []string) {
	text, files, notes = delivery.Extract(r.Answer)
	if r.attached == nil {
		return text, files, notes
	}
	if len(r.attached.notes) == 0 {
		text = r.attached.text
	}
	return text, files, append(notes, r.attached.notes...)
}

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

// OpenSession returns a stored session, or an error that wraps [ErrNoSession].
func (rt *Runtime) OpenSession(id ConversationID) (*Session, error) {
	var c store.Conversation
	var found bool
	if err := rt.opts.Store.Read(func(tx *store.Tx) { c, found = tx.Conversation(id) }); err != nil {
		return nil, err
	}
	if !found {
		return nil, fmt.Errorf("%w: %.100q", ErrNoSession, id)
	}
	s := rt.NewSession(SessionOptions{ID: id, Cwd: c.Cwd, Instructions: c.Instructions, Listed: c.Listed})
	s.adopt(c)
	return s, nil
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

// Prompt answers one message. A slash command that starts no turn is answered at once, as [Text], even while
// a turn runs. What [Session.Steer] takes meanwhile is answered in the same result.
func (s *Session) Prompt(ctx context.Context, in Input, front Front) (Result, error) {
	command, isCommand := ParseCommand(in.Text)
	if isCommand && !command.StartsTurn() {
		return s.execute(ctx, command, front)
	}
	if refusal := s.rt.Refusal(ctx, in.Text); refusal != "" {
		return reply(front, refusal, ErrBadCommand)
	}
	lease, err := s.rt.acquire(ctx, s.opts.ID, front.Emit)
	if err != nil {
		if ctx.Err() != nil {
			return Result{Stop: Cancelled}, nil
		}
		return Result{}, err
	}
	defer lease.Release()
	if isCommand {
		if in, err = s.inputToRetry(command.Arg); err != nil {
			return reply(front, Explain(err), err)
		}
	}
	results := s.showResults(ctx, front)
	s.corrections.begin()
	res, err := s.turns(ctx, lease, in, results, front, !isCommand)
	if s.corrections.end() && err != nil && front.Emit != nil {
		front.Emit(Notice("The message that you sent meanwhile was not read. Please send it again."))
	}
	if err != nil {
		return res, err
	}
	return s.attachFiles(ctx, lease, res, front), nil
}

// turns runs a prompt's turn, and then further ones for as long as a message that came meanwhile is unread.
// With keep, the first one's input is what a later /retry repeats.
func (s *Session) turns(ctx context.Context, lease *Lease, in Input, results *followup.Results, front Front, keep bool) (total Result, err error) {
	var answers []string
	for {
		var res Result
		var sent bool
		res, sent, err = s.turn(ctx, lease, &in, results, front, keep)
		keep = keep && !sent
		if res.Answer != "" {
			answers = append(answers, res.Answer)
		}
		res.Answer = strings.Join(answers, "\n\n")
		res.Usage.Input += total.Usage.Input
		res.Usage.Output += total.Usage.Output
		total = res
		if res.Stop == Paused {
			s.corrections.countPause()
		}
		switch {
		case err != nil, res.Stop == Cancelled, res.Stop != Paused && s.corrections.endIfIdle():
			return total, err
		case !sent:
			continue
		case res.Stop == Paused: // no backend keeps an image beyond its run
			in = Input{Text: res.Unsent, Images: in.Images}.Continuation()
		default: // the run ended by itself, and a correction waits
			in = Input{}
		}
		if front.Emit != nil {
			front.Emit(Text("\n\n"))
		}
	}
}

// turn runs one turn, after adding to in the corrections that wait. It reports whether the backend took the request.
func (s *Session) turn(ctx context.Context, lease *Lease, in *Input, results *followup.Results, front Front, keep bool) (res Result, sent bool, err error) {
	db := s.rt.opts.Store
	parties := newLocalParties(front.Name, *in)
	var images recentImages
	err = s.corrections.appendTo(in, func() error {
		return db.Write(func(tx *store.Tx) {
			s.save(tx, cmp.Or(strings.TrimSpace(in.Text), "Image"))
			if keep {
				s.keepInput(tx, *in)
			}
			images = loadRecentImages(tx, s.opts.ID)
			lease.Open(tx)
			lease.Attribute(tx, parties.Source())
		})
	})
	if err != nil {
		return Result{}, false, err
	}
	input := Input{Text: in.Text + s.rt.SkillText(in.Text) + results.Context(), Images: in.Images}
	input = images.addTo(input)
	opts := TurnOptions{
		Front: front, Instructions: strings.TrimSpace(s.instructions(front) + s.rt.FollowUpInstruction() + "\n\n" + s.opts.Instructions),
		Prepare: func(context.Context) (Input, error) { return input, nil }, Parties: parties,
		Started: func(tx *store.Tx) {
			sent = true
			results.MarkTold(tx)
		},
	}
	s.applySafeguard(&opts)
	res, err = lease.Run(ctx, opts)
	outcome := OutcomeOf(res, err)
	if outcome == record.Stopped && errors.Is(context.Cause(ctx), ErrShutdown) {
		outcome = record.Interrupted
	}
	closeErr := db.Write(func(tx *store.Tx) {
		if keep {
			images.update(tx, in.Images, err != nil)
		}
		lease.Record(tx, outcome, parties.Source())
		lease.Close(tx, res.Lingering)
	})
	if closeErr != nil {
		s.rt.opts.Log.Error("cannot close the turn", "err", closeErr)
	}
	return res, sent, err
}

func (s *Session) execute(ctx context.Context, c Command, front Front) (Result, error) {
	if err := s.Save(); err != nil {
		return Result{}, err
	}
	text, err := s.rt.Execute(ctx, c, CommandScope{
		Conversation: s.opts.ID,
		Withdraw: func(*store.Tx) ([]ConversationID, bool) {
			return []ConversationID{s.opts.ID}, front.CancelQueued != nil && front.CancelQueued()
		},
	})
	res, err := reply(front, text, err)
	if err != nil {
		return res, err
	}
	return res, s.rt.opts.Store.Read(func(tx *store.Tx) {
		conv, _ := tx.Conversation(s.opts.ID)
		s.adopt(conv)
	})
}

// reply answers a prompt with words of ours. Err is that of the command which they answer, if any.
func reply(front Front, text string, err error) (Result, error) {
	res := Result{Answer: text}
	if IsBadCommand(err) {
		res.Stop = BadCommand
	} else if err != nil {
		return Result{}, err
	}
	if front.Emit != nil {
		front.Emit(Text(text))
	}
	return res, nil
}

// SessionInfo is one entry of [Runtime.Sessions].
type SessionInfo struct {
	ID         ConversationID
	Title, Cwd string
	UpdatedAt  time.Time
}

// Sessions returns a page of the listed sessions that have had a prompt, newest first, and the
// cursor of the next page or "". An empty cwd matches all; an empty cursor is the first page.
func (rt *Runtime) Sessions(cwd, cursor string) (page []SessionInfo, next string, err error) {
	before, beforeID := int64(math.MaxInt64), ""
	if cursor != "" {
		var millis string
		millis, beforeID, _ = strings.Cut(cursor, ":")
		before, err = strconv.ParseInt(millis, 10, 64)
		if err != nil {
			return nil, "", Failf(ErrUnknownChoice, "The cursor %.100q did not come from this list.", cursor)
		}
	}
	var rows []store.Conversation
	err = rt.opts.Store.Read(func(tx *store.Tx) {
		rows = tx.Listed(cwd, store.Millis(before), ConversationID(beforeID), sessionsPerPage+1)
	})
	if len(rows) > sessionsPerPage {
		rows = rows[:sessionsPerPage]
		last := rows[len(rows)-1]
		next = fmt.Sprintf("%d:%s", last.UpdatedAt, last.ID)
	}
	for _, c := range rows {
		page = append(page, SessionInfo{c.ID, c.Title, c.Cwd, c.UpdatedAt.Time()})
	}
	return page, next, err
}

// DeleteSession stops a session's work, and deletes it here and on the backend. Deleting an
// unknown session succeeds. A [Session] of that id must not be used afterwards.
func (rt *Runtime) DeleteSession(ctx context.Context, id ConversationID) error {
	var conv store.Conversation
	var found bool
	if err := rt.opts.Store.Read(func(tx *store.Tx) { conv, found = tx.Conversation(id) }); err != nil || !found {
		return err
	}
	if _, err := rt.Stop(ctx, store.StopCommand, WholeTurns(id)); err != nil {
		return err
	}
	lease, err := rt.acquire(ctx, id, nil)
	if err != nil {
		return err
	}
	defer lease.Release()
	// The journal goes first: a server that needs one cannot be asked to forget.
	if err := rt.opts.Store.Write(func(tx *store.Tx) { tx.DeleteHistory(conv.Session) }); err != nil {
		return err
	}
	if err := rt.opts.Backend.Forget(ctx, conv.Session); err != nil {
		return err
	}
	return rt.opts.Store.Write(func(tx *store.Tx) {
		lease.Record(tx, record.Interrupted, record.SourceOf(tx, id))
		lease.Close(tx, false)
		tx.DeleteConversation(id)
	})
}
