package provider

import (
	"log/slog"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/textutil"
)

// maxRefusedText is how much of a refused prompt is kept, for the session's replay.
const maxRefusedText = 4 << 10

// recorder writes one turn to the session's history.
type recorder struct {
	history history
	current turnEntries   // the turn's entries so far
	run     runtime.RunID // for the log
	log     *slog.Logger
}

// add appends an entry to the turn and to the store, and returns the number of its row.
func (r *recorder) add(e entry) (int64, error) {
	seq, err := r.history.add(e)
	e.seq = seq
	r.current = append(r.current, e)
	return seq, err
}

// addPartial stores the part of a failed message that the user has seen.
func (r *recorder) addPartial(message entry) {
	if message.Text != "" {
		message.Text += "\n\n[This answer was cut off.]"
		r.addIfPossible(message)
	}
}

// addIfPossible is for a turn's last entry, whose loss matters less than the turn's outcome.
func (r *recorder) addIfPossible(e entry) {
	if _, err := r.add(e); err != nil {
		r.log.Warn("the model's last message is missing from the history", "run", r.run, "err", err)
	}
}

// markRefused keeps prompts out of later requests.
func (r *recorder) markRefused(prompts ...entry) {
	for _, e := range prompts {
		if kept, rest := textutil.Cut(e.Text, maxRefusedText); rest != "" {
			e.Text = kept + "\n[The rest of this message, which was refused, is not kept.]"
		}
		e.Refused = true
		if err := r.history.update(e.seq, e); err != nil {
			r.log.Warn("a refused prompt is still in the history", "run", r.run, "err", err)
		}
	}
}
