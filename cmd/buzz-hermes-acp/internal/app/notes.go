package app

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
)

// noteHandler writes each warning or error as a sentence, for the person who typed the command.
type noteHandler struct {
	out   io.Writer
	attrs []slog.Attr
}

func (noteHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (h noteHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return noteHandler{h.out, slices.Concat(h.attrs, attrs)}
}

func (h noteHandler) WithGroup(string) slog.Handler { return h }

func (h noteHandler) Handle(_ context.Context, r slog.Record) error {
	var details []string
	for _, attr := range slices.AppendSeq(slices.Clone(h.attrs), r.Attrs) {
		if attr.Key == "err" {
			details = append(details, attr.Value.String())
		} else {
			details = append(details, attr.Key+" "+attr.Value.String())
		}
	}
	text := strings.TrimSuffix(r.Message, ".")
	if details != nil {
		text += " (" + strings.Join(details, "; ") + ")"
	}
	_, err := fmt.Fprintf(h.out, "Warning: %s.\n", terminal.Safe(text))
	return err
}
