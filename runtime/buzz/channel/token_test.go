package channel

import (
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/secret"
)

func TestATokenBelongsToOneKeyAndConversationAndIsMasked(t *testing.T) {
	key := nostr.GenerateKey()
	with := func(key *nostr.SecretKey) *Opener { return &Opener{Signer: &message.Signer{Key: key}} }
	token := with(key).Token("one")
	check.Equal(t, "in another process", with(key).Token("one"), token)
	check.Lacks(t, with(key).Token("two")+with(nostr.GenerateKey()).Token("one"), token)

	shouted := tokenPrefix + strings.ToUpper(strings.TrimPrefix(token, tokenPrefix))
	check.Equal(t, "masked", MaskTokens("`"+token+"`, "+shouted+", bzt_short"), "`"+secret.Placeholder+"`, "+secret.Placeholder+", bzt_short")
}
