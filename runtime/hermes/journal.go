package hermes

import (
	"log/slog"

	"buzz-hermes-acp/runtime"
)

// journal keeps a session's requests and answers where Hermes's transcript cannot be read.
type journal struct {
	stored runtime.Journal
	log    *slog.Logger
	// inUse says that the session's history is here or, for a resumed run, may be.
	inUse bool
}

// read returns the session's past, and puts the journal in use.
func (j *journal) read() ([]row, error) {
	j.inUse = true
	events, err := j.stored.Read()
	var rows []row
	for _, event := range events {
		switch event := event.(type) {
		case runtime.UserText:
			rows = append(rows, row{Role: roleUser, Content: rowContent(event)})
		case runtime.Text:
			rows = append(rows, row{Role: roleAssistant, Content: rowContent(event)})
		}
	}
	return rows, err
}

func (j *journal) addRequest(text string) { j.add(j.stored.Ask, text) }
func (j *journal) addAnswer(text string)  { j.add(j.stored.Answer, text) }

// add only logs a failure, since the work has already started. Later turns will not remember this one.
func (j *journal) add(write func(string) error, text string) {
	if !j.inUse {
		return
	}
	if err := write(text); err != nil {
		j.log.Warn("cannot remember the turn", "err", err)
	}
}
