package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/console"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/textutil"
)

// historyFile holds what was typed in conversations. It is in the state directory.
const historyFile = "chat-history"

type chatCommand struct {
	SessionID, Model, FilesDir string
	Continue, JSON             bool
	Files, Prompt              []string
	Project                    chatProject

	report chatReport
}

func newChat(a *app.App) *cobra.Command {
	var c chatCommand
	cmd := command("chat [PROMPT]", "Ask one question, or talk in the terminal", anyArgs, func(args []string) error {
		c.Prompt = args
		return c.finish(a, turnError(c.run(a)))
	})
	cmd.Long = cmd.Short + ".\n\nText that is piped or redirected to it is sent with the PROMPT, or is the prompt if there is none.\nAt a terminal, with no PROMPT, it starts a conversation."
	cmd.Flags().BoolVarP(&c.Continue, "continue", "c", false, "continue the newest session of this directory, or else of this machine")
	cmd.Flags().StringVar(&c.SessionID, "session-id", "", "continue the session with this `ID`, or start one")
	cmd.Flags().StringArrayVar(&c.Files, "file", nil, "attach the text, image or other file at `PATH`; may be repeated")
	cmd.Flags().StringVar(&c.Model, "model", "", "use the model with this `NAME` in the session")
	cmd.Flags().BoolVar(&c.JSON, "json", false, "print the answer, or the failure, as one JSON object")
	cmd.Flags().StringVar(&c.FilesDir, "files-dir", "deliveries", "save the files that answers deliver in `DIR`")
	c.Project.addFlags(cmd)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		c.JSON = c.JSON || slices.Contains(os.Args, "--json") // flags after the wrong one have not been read
		return c.finish(a, cmd.Root().FlagErrorFunc()(cmd, err))
	})
	return cmd
}

// finish prints the report, if one was asked for, and returns err.
func (c *chatCommand) finish(a *app.App, err error) error {
	if !c.JSON {
		return err
	}
	if printErr := c.report.print(err, a.Secrets.Union(a.Source.AllSecrets()).Mask); err == nil {
		return printErr
	}
	return err
}

func (c *chatCommand) run(a *app.App) error {
	streams := terminal.StandardStreams()
	converse := len(c.Prompt) == 0 && streams.Keyboard != nil
	switch {
	case c.Continue && c.SessionID != "":
		return app.Usagef("--continue and --session-id do not go together")
	case c.JSON && converse:
		return app.Usagef("--json needs a prompt, as an argument or on stdin")
	}
	if err := c.Project.check(); err != nil {
		return err
	}
	a.Stderr = streams.Err
	if err := a.StartForPerson(); err != nil {
		return err
	}
	ctx, rt := untilHangUp(), a.SessionRuntime()
	preparing, prepared := signal.NotifyContext(ctx, os.Interrupt)
	chat, in, err := c.prepare(preparing, a, rt, streams, converse)
	if preparing.Err() != nil {
		err = terminal.ErrStopped
	}
	prepared()
	if err != nil {
		return err
	}
	defer func() {
		if !c.JSON && chat.Session.Title() != "" { // it has had a request
			streams.Err.Note(styled.Dim, "Session %s", chat.Session.ID())
		}
	}()
	if converse {
		streams.Keyboard.History = console.OpenHistory(filepath.Join(a.Core.StateDir, historyFile), rt.Mask)
		defer offerCompletions(ctx, rt, streams.Keyboard)()
		return chat.Converse(ctx, in)
	}
	reply, err := chat.Answer(ctx, in)
	if c.JSON {
		c.report.reply = reply
		return err
	}
	return errors.Join(err, chat.Print(reply))
}

// prepare does all that comes before the first turn. It returns the prompt, if there is one, with the attached files.
func (c *chatCommand) prepare(ctx context.Context, a *app.App, rt *runtime.Runtime, streams terminal.Streams, converse bool) (
	chat *terminal.Chat, in runtime.Input, err error,
) {
	var prompt string
	if !converse {
		if prompt, err = unlessStopped(ctx, c.readPrompt); err != nil {
			return nil, in, err
		}
	}
	if chat, err = c.open(ctx, rt, streams); err != nil {
		return nil, in, err
	}
	if chat.Project, err = c.Project.open(a, chat.Session.ID()); err != nil {
		return nil, in, err
	}
	folder := chat.Session.Folder()
	if in, err = unlessStopped(ctx, func() (runtime.Input, error) { return terminal.Attach(ctx, folder, c.Files) }); err != nil {
		return nil, in, exitError{exitUsage, err}
	}
	if c.Model != "" {
		err = chat.Session.Choose(ctx, runtime.Choice{Model: c.Model})
	}
	return chat, terminal.WithAttached(prompt, in), err
}

// unlessStopped gives up on read when ctx ends, since reading a pipe cannot be interrupted.
func unlessStopped[T any](ctx context.Context, read func() (T, error)) (none T, _ error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// open finds or starts the session that the flags ask for.
func (c *chatCommand) open(ctx context.Context, rt *runtime.Runtime, streams terminal.Streams) (chat *terminal.Chat, err error) {
	cwd, _ := filepath.Abs(c.Project.Dir) // it only labels the session
	id := runtime.ConversationID(c.SessionID)
	if c.Continue {
		if id, err = newestSession(rt, cwd, streams); err != nil {
			return nil, err
		}
	}
	session, isNew, err := rt.Sessions.Named(ctx, id, cwd)
	if err != nil {
		return nil, err
	}
	if isNew && id != "" {
		streams.Err.Note(styled.Yellow, "There is no session %s yet, so this starts it.", id)
	}
	c.report.SessionID, c.report.NewSession = string(session.ID()), isNew
	chat = terminal.NewChat(session, streams)
	chat.FilesDir, err = filepath.Abs(c.FilesDir)
	return chat, err
}

// newestSession leaves out the sessions of other machines, which may be other people's.
func newestSession(rt *runtime.Runtime, cwd string, streams terminal.Streams) (runtime.ConversationID, error) {
	for _, dir := range []string{cwd, ""} {
		newest, err := rt.Sessions.Newest(dir)
		if err != nil {
			return "", err
		} else if newest.ID == "" {
			continue
		}
		if dir != cwd {
			streams.Err.Note(styled.Yellow, "This directory has no session, so this continues the newest: %s", newest.Title)
		}
		return newest.ID, nil
	}
	return "", errors.New("there is no session to continue; leave out --continue to start one")
}

// offerCompletions does not wait for the backend's lists.
func offerCompletions(ctx context.Context, rt *runtime.Runtime, keyboard *console.Keyboard) (stop func()) {
	var completer terminal.Completer
	var loading sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	loading.Go(func() { completer.Load(ctx, rt) })
	keyboard.Complete = completer.Complete
	return func() {
		cancel()
		loading.Wait()
	}
}

func (c *chatCommand) readPrompt() (prompt string, err error) {
	if len(c.Prompt) == 0 {
		prompt, err = readPiped(os.Stdin)
		prompt = strings.ReplaceAll(prompt, "\r\n", "\n")
	} else if prompt, err = textutil.Decode([]byte(strings.Join(c.Prompt, " "))); err != nil {
		err = fmt.Errorf("the prompt: %w", err)
	} else {
		prompt, err = withStdin(prompt)
	}
	switch _, isCommand := runtime.ParseCommand(prompt); {
	case err != nil:
		return "", exitError{exitUsage, err}
	case strings.TrimSpace(prompt) == "":
		return "", app.Usagef("the prompt is empty: give it as an argument or on stdin")
	case isCommand && len(c.Files) > 0:
		return "", app.Usagef("--file does not go with a slash command")
	}
	return prompt, nil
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
	text, err := readPiped(stdin)
	if strings.TrimSpace(text) == "" {
		return prompt, err
	}
	return prompt + "\n\n" + markdown.Fence(text, ""), nil
}

// turnError gives the error of a turn its exit code, and the words that users are told.
func turnError(err error) error {
	if errors.Is(err, terminal.ErrStopped) {
		return exitError{exitStopped, err}
	}
	if _, ok := errors.AsType[*runtime.Failure](err); ok {
		slog.Debug("the turn failed", "err", err)
		return explainedError{terminal.Explain(err), err}
	}
	return err
}
