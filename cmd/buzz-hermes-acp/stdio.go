package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"buzz-hermes-acp/runtime/textutil"
)

// maxStdin is the most text that send and chat read; it makes 64 messages.
const maxStdin = 4 << 20

// readStdin returns the text of a message or a key.
func readStdin() (string, error) {
	text, err := decodeStdin(os.Stdin)
	if err != nil {
		return "", err
	}
	return strings.ReplaceAll(text, "\r\n", "\n"), nil
}

// readPiped returns what was piped in for the model to look at. A diff or a log may mix encodings, so a
// line that is not UTF-8 does not refuse it, and the user is told instead.
func readPiped(stdin io.Reader) (string, error) {
	text, err := decodeStdin(stdin)
	if !errors.Is(err, textutil.ErrEncoding) {
		return text, err
	}
	fmt.Fprintf(os.Stderr, "%v. The model sees \uFFFD in place of such bytes.\n", err)
	return strings.ToValidUTF8(text, "\uFFFD"), nil
}

func decodeStdin(stdin io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(stdin, maxStdin+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxStdin {
		return "", fmt.Errorf("stdin holds more than %d MiB", maxStdin>>20)
	}
	text, err := textutil.Decode(data)
	if err != nil {
		err = fmt.Errorf("stdin: %w", err)
	}
	return text, err
}

func printJSON[T any](v T) error {
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	return out.Encode(v)
}
