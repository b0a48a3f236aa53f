package hermes

import "buzz-hermes-acp/runtime/textutil"

// inboundSyntax matches what Hermes's gateway acts on in a chat message, before any model or toolset has a say:
// a slash command, and references such as @file:PATH, @url:ADDRESS and @diff, which it replaces with their contents.
var inboundSyntax = textutil.Pattern(`^\s*(/)|(@)(diff|staged|[A-Za-z][\w-]*:\S)`)

// defuse breaks that syntax in a guest's text with an invisible word joiner. The newest Hermes takes the input
// of a run along the same path as a chat message.
func defuse(text string) string {
	for {
		// Matches can overlap, as in "@a:@file:x".
		defused := inboundSyntax().ReplaceAllString(text, "${2}\u2060${1}${3}")
		if defused == text {
			return text
		}
		text = defused
	}
}
