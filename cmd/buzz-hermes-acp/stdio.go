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

func readStdin() (string, error) {
	data, err := io.ReadAll(io.LimitReader(os.Stdin, maxStdin+1))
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
	return strings.ReplaceAll(text, "\r\n", "\n"), nil
}

func printJSON[T any](v T) error {
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	return out.Encode(v)
}
