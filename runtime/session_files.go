package runtime

import (
	"context"

	"buzz-hermes-acp/runtime/delivery"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/followup"
)

// Exchange returns the way by which files go to the model and come from it.
func (rt *Runtime) Exchange() exchange.Exchange { return rt.opts.Exchange }

// Folder returns the session's part of the exchange.
func (s *Session) Folder() exchange.Folder { return s.rt.opts.Exchange.Folder(string(s.opts.ID)) }

// Cwd returns the client's working directory, or "".
func (s *Session) Cwd() string { return s.opts.Cwd }

// instructions returns what the model is told beside each prompt.
func (s *Session) instructions(front Front) string {
	text := sessionInstructions
	if front.Attach == nil {
		return text
	}
	if sentence := s.Folder().Instruction(); sentence != "" {
		text += " " + sentence
	}
	return text
}

// attachFiles gives the front end the files that a finished prompt's answer names. It first asks the
// model, in one more turn, to copy those that are outside the exchange.
func (s *Session) attachFiles(ctx context.Context, lease *Lease, res Result, front Front) Result {
	if front.Attach == nil || res.Stop == Cancelled {
		return res
	}
	folder := s.Folder()
	var copies exchange.Copies
	if request := folder.RequestCopies(ctx, res.Answer); request != nil {
		quiet := front
		quiet.Emit = func(e Event) {
			if _, isText := e.(Text); !isText && front.Emit != nil {
				front.Emit(e)
			}
		}
		reply, _, err := s.turn(ctx, lease, &Input{Text: request.Prompt()}, &followup.Results{}, quiet, false)
		if err != nil { // each file that is missing gets a note
			s.rt.opts.Log.Warn("the request to copy an answer's files failed", "err", err)
		}
		res.Usage = res.Usage.Plus(reply.Usage)
		copies = folder.FindCopies(ctx, request, reply.Answer)
	}
	if ctx.Err() != nil {
		res.Stop = Cancelled
		return res
	}
	text, _, _ := delivery.Extract(res.Answer)
	rest, notes := folder.Collect(ctx, text, copies, front.Attach)
	res.attached = &attached{rest, notes}
	return res
}

// withoutCopyTurns takes the words of our requests for copies, and of their replies, out of a transcript.
// What the model did for them stays.
func withoutCopyTurns(events []Event) (kept []Event) {
	copying := false
	for _, e := range events {
		input, isInput := e.(UserText)
		if isInput {
			copying = exchange.IsCopyPrompt(string(input))
		}
		if _, isReply := e.(Text); !copying || !isInput && !isReply {
			kept = append(kept, e)
		}
	}
	return kept
}

// attached is what became of the files that an answer names.
type attached struct {
	text  string // the answer without the references to them
	notes []string
}
