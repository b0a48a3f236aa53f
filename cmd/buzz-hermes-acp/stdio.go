package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"buzz-hermes-acp/runtime/textutil"
)

// maxStdin is the most text that send and chat read; it makes 64 messages.
const maxStdin = 4 << 20

// readStdin returns the text of a message or a prompt.
func readStdin() (string, error) {
	text, err := decodeStdin(os.Stdin)
	if err != nil {
		return "", err
	}
	return strings.ReplaceAll(text, "\r\n", "\n"), nil
}

// readText returns what was piped in for the model to look at. A diff or a log may mix encodings, so a
// byte that is not UTF-8 does not refuse it: the model gets that byte's number, and the user is told.
func readText(stdin io.Reader) (string, error) {
	text, err := decodeStdin(stdin)
	if !errors.Is(err, textutil.ErrEncoding) {
		return text, err
	}
	fmt.Fprintf(os.Stderr, "%v. The model sees each such byte as a number, like \\xFC.\n", err)
	var escaped strings.Builder
	for i, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD") {
			fmt.Fprintf(&escaped, `\x%X`, text[i])
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String(), nil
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
