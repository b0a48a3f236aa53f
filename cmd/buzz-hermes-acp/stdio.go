package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"buzz-hermes-acp/runtime/buzz/files/media"
)

// maxStdin is the most text that send and chat read; it makes 64 messages.
const maxStdin = 4 << 20

// readStdin returns the text of a message or a prompt.
func readStdin() (string, error) {
	text, err := readText(os.Stdin)
	return strings.ReplaceAll(text, "\r\n", "\n"), err
}

func readText(stdin io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(stdin, maxStdin+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxStdin {
		return "", fmt.Errorf("stdin holds more than %d MiB", maxStdin>>20)
	}
	text, ok := media.Text(data)
	if !ok && len(data) > 0 {
		return "", errors.New("stdin is not text in UTF-8, or in UTF-16 with a byte order mark")
	}
	return text, nil
}

func printJSON[T any](v T) error {
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	return out.Encode(v)
}
