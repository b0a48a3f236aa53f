package approval

import (
	"crypto/rand"
	"slices"
	"strings"
	"unicode"

	"buzz-hermes-acp/runtime/buzz/poll"
)

const (
	// A code alternates letters and digits that cannot be confused, so it is no word and no hash.
	codeLetters, codeDigits = "GHJKMNPQRTVWXY", "2346789"
	codeLength              = 6
	// maxDecision has room for the words of an answer and their Markdown.
	maxDecision = 64

	// wholeKindEmoji is the reaction that allows all commands of a kind.
	wholeKindEmoji = "🔁"
)

// Decision is an approver's answer.
type Decision struct {
	Approve   bool
	WholeKind bool
	Code      string // upper case; "" for an answer that counts only on the request itself
}

// The answers that need no code, in upper case. An emoji is one as a reaction or as a message.
var (
	plainYes = []string{"✅", "✔", "☑", "👍", "YES", "Y", "YEP", "YEAH", "YES PLEASE", "OK", "OKAY", "APPROVE", "APPROVED", "ALLOW"}
	plainAll = []string{wholeKindEmoji, "ALL", "YES ALL", "YES TO ALL", "APPROVE ALL", "ALLOW ALL"}
	plainNo  = []string{"❌", "✖", "👎", "NO", "N", "NOPE", "NO THANKS", "DENY", "DENIED"}
)

// The words of a message that may be meant as an answer, beside those above. A filler does not make one by itself.
var (
	answerWords  = []string{"YUP", "SURE", "FINE", "GO", "DO", "RUN", "PROCEED", "CONFIRM", "CONFIRMED", "ACCEPT", "LGTM", "ALWAYS", "👌"}
	refusalWords = []string{"NAH", "REJECT", "DON'T", "NOT"}
	fillerWords  = []string{"I", "IT", "THIS", "THAT", "THEM", "TO", "FOR", "ONCE", "AHEAD", "PLEASE", "THANKS", "THANK", "YOU", "LOOKS", "SOUNDS", "GOOD", "ME"}
)

// words returns a short message's words in upper case, without Markdown, commas and the marks that end a statement.
func words(text string) []string {
	if len(text) > maxDecision {
		return nil
	}
	text = strings.NewReplacer("`", "", "*", "", ",", " ", "’", "'").Replace(poll.BareEmoji(text))
	return strings.Fields(strings.ToUpper(strings.Trim(text, ".! \n")))
}

// ParseDecision accepts "approve CODE", with "all" before or after the code, and "deny CODE", and nothing
// more or less. The code may be any word.
func ParseDecision(text string) (Decision, bool) {
	said := words(text)
	if len(said) < 2 || said[0] != "APPROVE" && said[0] != "DENY" {
		return Decision{}, false
	}
	d, rest := Decision{Approve: said[0] == "APPROVE"}, said[1:]
	if i := slices.Index(rest, "ALL"); i >= 0 && d.Approve {
		d.WholeKind, rest = true, slices.Delete(rest, i, i+1)
	}
	if len(rest) != 1 {
		return Decision{}, false
	}
	d.Code = rest[0]
	return d, true
}

// parsePlain accepts an answer without a code.
func parsePlain(text string) (Decision, bool) {
	said := strings.Join(words(text), " ")
	d := Decision{WholeKind: slices.Contains(plainAll, said)}
	d.Approve = d.WholeKind || slices.Contains(plainYes, said)
	return d, d.Approve || slices.Contains(plainNo, said)
}

// parseReaction also reads Nostr's own signs for a like and a dislike.
func parseReaction(emoji string) (Decision, bool) {
	if emoji == "+" || emoji == "-" {
		return Decision{Approve: emoji == "+"}, true
	}
	return parsePlain(emoji)
}

func isAnswerWord(word string) bool {
	return slices.ContainsFunc([][]string{plainYes, plainAll, plainNo, answerWords, refusalWords}, func(list []string) bool { return slices.Contains(list, word) })
}

// looseWords is [words] with all punctuation taken for spaces.
func looseWords(text string) []string {
	return strings.FieldsFunc(strings.Join(words(text), " "), func(r rune) bool { return r != '\'' && (unicode.IsSpace(r) || unicode.IsPunct(r)) })
}

// soundsLikeAnswer reports whether a message agrees or refuses, and says nothing else.
func soundsLikeAnswer(text string) bool {
	said := slices.DeleteFunc(looseWords(text), func(word string) bool { return slices.Contains(fillerWords, word) })
	return len(said) > 0 && !slices.ContainsFunc(said, func(word string) bool { return !isAnswerWord(word) })
}

// soundsLikeRefusal reports whether a short message has a word that refuses.
func soundsLikeRefusal(text string) bool {
	return slices.ContainsFunc(looseWords(text), func(word string) bool { return slices.Contains(plainNo, word) || slices.Contains(refusalWords, word) })
}

// beginsWithAnswer reports whether a message's first word is a plain yes or no, whatever follows.
func beginsWithAnswer(text string) bool {
	first, _, _ := strings.Cut(strings.TrimSpace(text), " ")
	d, ok := parsePlain(first)
	return ok && !d.WholeKind || strings.EqualFold(strings.TrimRight(first, ",."), "sure")
}

// HasCode reports whether the decision's code has the form of one.
func (d Decision) HasCode() bool { return isCode(d.Code) }

func isCode(word string) bool {
	for i, r := range word {
		if !strings.ContainsRune(codeAlphabet(i), r) {
			return false
		}
	}
	return len(word) == codeLength
}

func codeAlphabet(i int) string { return [2]string{codeLetters, codeDigits}[i%2] }

func newCode() string {
	code := make([]byte, codeLength)
	rand.Read(code)
	for i, b := range code {
		code[i] = codeAlphabet(i)[int(b)%len(codeAlphabet(i))]
	}
	return string(code)
}
