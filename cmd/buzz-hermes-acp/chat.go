package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
)

type chatCommand struct {
	SessionID, FilesDir string
	Prompt              []string
}

func newChat(a *app.App) *cobra.Command {
	var c chatCommand
	cmd := command("chat [PROMPT]", "Ask one question, or talk in the terminal", anyArgs, func(args []string) error {
		c.Prompt = args
		return c.run(a)
	})
	cmd.Long = cmd.Short + ".\n\nText that is piped or redirected to it is sent with the PROMPT, or is the prompt if there is none.\nAt a terminal, with no PROMPT, it starts a conversation."
	cmd.Flags().StringVar(&c.SessionID, "session-id", "", "continue the session with this `ID`, or start one")
	cmd.Flags().StringVar(&c.FilesDir, "files-dir", "deliveries", "save the files that answers deliver in `DIR`")
	return cmd
}

func (c chatCommand) run(a *app.App) error {
	if err := a.Start(slog.LevelWarn); err != nil {
		return err
	}
	rt := a.Sessions()
	cwd, _ := os.Getwd() // it only labels the session
	session, err := rt.OpenSession(context.Background(), runtime.ConversationID(c.SessionID), cwd)
	if errors.Is(err, runtime.ErrNoSession) {
		session, err = rt.NewSession(runtime.SessionOptions{ID: runtime.ConversationID(c.SessionID), Cwd: cwd, Listed: true}), nil
	}
	if err != nil {
		return err
	}
	chat := terminal.NewChat(session)
	if chat.FilesDir, err = filepath.Abs(c.FilesDir); err != nil {
		return err
	}
	prompt := strings.Join(c.Prompt, " ")
	if len(c.Prompt) == 0 && chat.Keyboard != nil {
		return chat.Loop(untilHangUp())
	} else if len(c.Prompt) == 0 {
		prompt, err = readStdin()
	} else {
		prompt, err = withStdin(prompt)
	}
	if err != nil {
		return exitError{exitUsage, err}
	}
	if strings.TrimSpace(prompt) == "" {
		return app.Usagef("the prompt is empty: give it as an argument or on stdin")
	}
	return turnError(chat.Once(untilHangUp(), prompt))
}

// withStdin adds any text that was piped or redirected to a prompt, as a code block.
func withStdin(prompt string) (string, error) {
	if _, isCommand := runtime.ParseCommand(prompt); isCommand || strings.TrimSpace(prompt) == "" {
		return prompt, nil
	}
	stdin := terminal.OptionalStdin(os.Stderr)
	if stdin == nil {
		return prompt, nil
	}
	text, err := readText(stdin)
	if strings.TrimSpace(text) == "" {
		return prompt, err
	}
	return prompt + "\n\n" + markdown.Fence(text, ""), nil
}

func turnError(err error) error {
	if errors.Is(err, terminal.ErrStopped) {
		return exitError{exitStopped, err}
	}
	return err
}
