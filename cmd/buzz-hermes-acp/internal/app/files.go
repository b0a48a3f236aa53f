package app

import (
	"os"

	"buzz-hermes-acp/runtime/buzz/files"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

// FileStore returns the form of the exchange that the settings name, or nil if they name none.
func (a *App) FileStore() exchange.Store {
	switch s := a.Core.Files; {
	case s.ServeURL != "":
		return exchange.Remote{URL: s.ServeURL, Token: s.ServeToken, HTTP: a.http}
	case s.Dir != "":
		return exchange.NewDir(s.Dir)
	default:
		return nil
	}
}

// exchange returns the exchange for the conversations of one state.
func (a *App) exchange(db *store.Store) exchange.Exchange {
	x := exchange.Exchange{Store: a.FileStore(), Mask: a.Secrets.Mask, NoTools: a.Core.Provider != nil}
	if x.Store == nil {
		return x
	}
	host, _ := os.Hostname() // without it, the path alone tells states apart
	x.Sender = textutil.Digest(host + " " + db.Dir())[:16]
	x.Busy = func() (conversations []string, err error) {
		err = db.Read(func(tx *store.Tx) {
			for _, u := range store.BacklogIn(tx).Conversations() {
				conversations = append(conversations, string(u.Conversation))
			}
		})
		return conversations, err
	}
	return x
}

// transcriber returns nil if no transcription API is set.
func (a *App) transcriber() *files.Transcriber {
	s := a.Core.Files
	if s.TranscribeURL == "" {
		return nil
	}
	return &files.Transcriber{URL: s.TranscribeURL, Key: s.TranscribeKey, Model: s.TranscribeModel, HTTP: a.http}
}
