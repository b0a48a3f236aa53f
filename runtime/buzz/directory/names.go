package directory

import (
	"cmp"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"buzz-hermes-acp/runtime/buzz/message"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/nostr"
)

// naming knows what people are called: by their cached profiles, or else by the harness. It asks the relay
// nothing, and is safe for concurrent use.
type naming struct {
	self        nostr.PubKey
	defaultName string // as [Options.Name]
	profiles    personCache
	// aliases are the harness's names for people, which the relay may not give.
	aliases *lru.Cache[nostr.PubKey, string]
}

// AddAlias records the name that the harness printed for a key.
func (n naming) AddAlias(key nostr.PubKey, name string) { n.aliases.Add(key, message.Name(name)) }

// OwnName returns what people call the agent, as far as the cache shows.
func (n naming) OwnName() string {
	alias, _ := n.aliases.Get(n.self)
	return cmp.Or(n.profiles.Person(n.self).Name, alias, message.Name(n.defaultName))
}

// NameOf returns what a person is called, or "" if that is not cached.
func (n naming) NameOf(key nostr.PubKey) string {
	alias, _ := n.aliases.Peek(key)
	return cmp.Or(n.profiles.Person(key).Name, alias)
}

// StripMentions returns a message without its leading mentions. A name of several words is
// recognised if it is cached for the agent or for someone whom the message tags.
func (n naming) StripMentions(e *nostr.Event) string {
	names := []string{n.defaultName}
	for _, key := range append(message.Tagged(e), n.self) {
		alias, _ := n.aliases.Get(key)
		names = append(names, n.profiles.Person(key).Name, n.profiles.Person(key).Handle, alias)
	}
	text := strings.TrimSpace(message.Text(e))
	// Nobody addresses more people than a message can notify, and each one costs a look at all the names.
	for i, found := 0, true; found; i++ {
		if i == message.MaxMentions {
			names = nil
		}
		text, found = markdown.CutMention(text, names)
	}
	return text
}
