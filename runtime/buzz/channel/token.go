package channel

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/store"

	"buzz-hermes-acp/runtime/textutil"
)

const tokenPrefix = "bzt_"

var tokenPattern = textutil.Pattern(tokenPrefix + `[0-9a-fA-F]{32}`)

// Token returns the secret with which a tool call over MCP, which carries no identity, proves its
// conversation. It is derived from the agent's key, so every process agrees on it and nothing is stored.
func (o *Opener) Token(id store.ConversationID) string {
	mac := hmac.New(sha256.New, []byte(o.Signer.Key.Hex()))
	mac.Write([]byte("buzz-hermes-acp tool token " + id))
	return tokenPrefix + hex.EncodeToString(mac.Sum(nil)[:16])
}

// MaskTokens hides the token of any conversation, since Hermes's memory spans them all.
func MaskTokens(text string) string {
	if !strings.Contains(text, tokenPrefix) {
		return text
	}
	return tokenPattern().ReplaceAllLiteralString(text, secret.Placeholder)
}

var tokenStartPattern = textutil.Pattern(`(?i)` + tokenPrefix + `[0-9a-f]*`)

// MaskTokenStarts is [MaskTokens] for a text in which a token may be unfinished.
func MaskTokenStarts(text string) string {
	return tokenStartPattern().ReplaceAllLiteralString(text, secret.Placeholder)
}

// ForToken returns the client of the conversation that a token belongs to, while a turn of that
// conversation is running in any process.
func (o *Opener) ForToken(token string) (*Client, error) {
	var client *Client
	token = strings.TrimSpace(token)
	err := o.Store.Read(func(tx *store.Tx) {
		for _, turn := range store.TurnsIn(tx).All() {
			if turn.Phase == store.Opened || turn.Stop != store.NoStop || !hmac.Equal([]byte(o.Token(turn.Conversation)), []byte(token)) {
				continue
			}
			if held := message.Requests(store.ClaimsIn(tx).Held(turn.Conversation)); len(held) > 0 && !held[0].Place.Guest {
				client = o.ForTurn(held)
			}
		}
	})
	if client == nil && err == nil {
		err = errors.New("the token is not that of a conversation in which a turn is running: pass the one from this turn's instructions")
	}
	return client, err
}
