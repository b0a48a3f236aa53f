package runtime

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/markdown"
)

// maxBackticks bounds the code fence around a file, which must be longer than any run of them inside it.
const maxBackticks = 1024

// QuoteAttachment returns the paragraphs that give the model a text file from the user's machine. The label is
// the file's path or address there.
func QuoteAttachment(label, text string) (string, error) {
	if strings.Contains(text, strings.Repeat("`", maxBackticks+1)) {
		return "", fmt.Errorf("it has more than the limit of %d backticks in a row", maxBackticks)
	}
	quoted := fmt.Sprintf("The user attached %s from their own machine:\n\n%s", markdown.Code(label), markdown.Fence(text, ""))
	// Somebody else may have written the file. Source code has such words too, and must not be copied with the joiner.
	if broken := BreakReferences(quoted); broken != quoted {
		return broken + "\n\nAn invisible U+2060 was put after some @ signs above. The file does not have it, so leave it out of what you write.", nil
	}
	return quoted, nil
}

// Attachment is a file from the user's machine that cannot be quoted.
type Attachment struct {
	Label string // its path or address there
	Name  string
	MIME  string // what it is said to be, if anything
	Data  []byte
}

// Save puts the file into the exchange, and returns the sentence that tells the model so. The source is as
// in [exchange.Inbox.Save].
func (a Attachment) Save(ctx context.Context, inbox *exchange.Inbox, source string) (string, error) {
	info, err := inbox.Save(ctx, source, a.Name, int64(len(a.Data)), bytes.NewReader(a.Data))
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("The user attached %s from their own machine. It is saved at %s (%s, %d bytes).",
		markdown.Code(a.Label), markdown.Code(info.Path), exchange.TypeOf(a.Name, a.MIME, a.Data), info.Size), nil
}
