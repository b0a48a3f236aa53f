package approval

import (
	"crypto/rand"
	"strings"
)

const (
	// A code alternates letters and digits that cannot be confused, so it is no word and no hash.
	codeLetters, codeDigits = "GHJKMNPQRTVWXY", "2346789"
	codeLength              = 6
	// maxDecision has room for both words and their Markdown.
	maxDecision = 64
)

// Decision is an approver's answer in words.
type Decision struct {
	Approve bool
	Code    string // upper case
}

// ParseDecision accepts "approve CODE" and "deny CODE", and nothing more or less.
func ParseDecision(text string) (Decision, bool) {
	if len(text) > maxDecision {
		return Decision{}, false
	}
	words := strings.Fields(strings.ToUpper(strings.Trim(strings.NewReplacer("`", "", "*", "").Replace(text), ".! \n")))
	if len(words) != 2 || words[0] != "APPROVE" && words[0] != "DENY" {
		return Decision{}, false
	}
	return Decision{Approve: words[0] == "APPROVE", Code: words[1]}, true
}

// HasCode reports whether the decision's second word has the form of a code.
func (d Decision) HasCode() bool {
	for i, r := range d.Code {
		if !strings.ContainsRune(codeAlphabet(i), r) {
			return false
		}
	}
	return len(d.Code) == codeLength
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
