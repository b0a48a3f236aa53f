package app

import (
	"os"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz/files"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

// FileStore returns the form of the exchange that the settings name, or nil if they name none.
func (a *App) FileStore() exchange.Store {
	switch s := a.Core.Files; {
	case s.ServeURL != "":
		return exchange.Remote{URL: s.ServeURL, Token: s.ServeToken, HTTP: a.HTTP}
	case s.Dir != "":
		return exchange.NewDir(s.Dir)
	default:
		return nil
	}
}

// newExchange returns the exchange for the conversations of one state.
func newExchange(shared exchange.Store, core settings.Core, secrets secret.Set, db *store.Store) exchange.Exchange {
	x := exchange.Exchange{Store: shared, Mask: secrets.Mask, NoTools: core.Provider != nil}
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

// Transcriber returns nil if no transcription API is set.
func (a *App) Transcriber() *files.Transcriber {
	s := a.Core.Files
	if s.TranscribeURL == "" {
		return nil
	}
	return &files.Transcriber{URL: s.TranscribeURL, Key: s.TranscribeKey, Model: s.TranscribeModel, HTTP: a.HTTP}
}
