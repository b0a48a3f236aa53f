package runtime

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"buzz-hermes-acp/runtime/followup"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/store"
)

// Prompt answers one message. A slash command that starts no turn is answered at once, as [Text], even while
// a turn runs. What [Session.Steer] takes meanwhile is answered in the same result.
func (s *Session) Prompt(ctx context.Context, in Input, front Front) (Result, error) {
	command, isCommand := ParseCommand(in.Text)
	if isCommand && !command.StartsTurn() {
		return s.execute(ctx, command, front)
	}
	if refusal := s.rt.Skills.Refusal(ctx, in.Text); refusal != "" {
		return reply(front, refusal, ErrBadCommand)
	}
	var lease *Lease
	err := s.locateOnce(ctx, false)
	if err == nil {
		lease, err = s.rt.acquire(ctx, s.opts.ID, front.Emit)
	}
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
		res.Usage = total.Usage.Plus(res.Usage)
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
			words, _ := SplitNotes(in.Text)
			s.save(tx, cmp.Or(strings.TrimSpace(words), "Image"))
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
	input := in.WithNote(s.rt.Skills.Text(in.Text)).WithNote(BreakReferences(results.Context())) // a result may quote anybody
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
	if c.Name == CommandNew { // it must end the memory that the session has now, which another machine may have begun
		s.located.Store(false)
	}
	if c.Name != CommandStop {
		// A command works while the backend is down, and the next prompt looks again.
		if err := s.locateOnce(ctx, true); errors.Is(err, errNotASession) {
			return Result{}, err
		}
	}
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
	conv, _, err := s.rt.conversation(s.opts.ID)
	if err == nil {
		s.adopt(conv)
	}
	return res, err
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
