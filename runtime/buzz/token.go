package buzz

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"regexp"
	"strings"
	"sync"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/store"
)

const tokenPrefix = "bzt_"

var tokenPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(tokenPrefix + `[0-9a-fA-F]{32}`) })

// token lets a call that carries no identity prove which conversation it comes from. It is derived
// from the agent's key, so every process agrees on it and nothing has to be stored.
func (t *Teammate) token(id runtime.ConversationID) string {
	mac := hmac.New(sha256.New, []byte(t.opts.Key.Hex()))
	mac.Write([]byte("buzz-hermes-acp tool token " + id))
	return tokenPrefix + hex.EncodeToString(mac.Sum(nil)[:16])
}

// maskTokens hides the token of any conversation, since Hermes's memory spans them.
func maskTokens(text string) string {
	if !strings.Contains(text, tokenPrefix) {
		return text
	}
	return tokenPattern().ReplaceAllLiteralString(text, secret.Placeholder)
}

// DeskFor returns the desk of the conversation that a token belongs to, while a turn of that
// conversation is running in any process.
func (t *Teammate) DeskFor(token string) (*Desk, error) {
	var desk *Desk
	token = strings.TrimSpace(token)
	err := t.rt.Store().Read(func(tx *store.Tx) {
		for _, turn := range tx.Turns() {
			if turn.Submitted && turn.Halt == store.NoHalt && hmac.Equal([]byte(t.token(turn.Conversation)), []byte(token)) {
				if held := tx.HeldClaims(turn.Conversation); len(held) > 0 {
					desk = t.turnDesk(unpack[mention](held[0].Body).Place)
				}
			}
		}
	})
	if desk == nil && err == nil {
		err = errors.New("the token is not that of a conversation in which a turn is running: pass the one from this turn's instructions")
	}
	return desk, err
}
