package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/wait"
	"buzz-hermes-acp/tools/project"
	"buzz-hermes-acp/tools/project/workspace"
)

// terminalTimeout is how long after a cancel a request about a terminal may still take.
const terminalTimeout = 5 * time.Second

// openProject returns the project in a client's working directory, or nil if there is none.
func (s *session) openProject(id runtime.ConversationID, cwd string) *project.Project {
	opts := s.server.options()
	if opts.Projects == nil || !s.dialect.interactive() {
		return nil
	}
	var editor workspace.Editor
	methods := editorMethods{s.server.conn, sdk.SessionId(id)}
	if s.dialect.readsFiles {
		editor.ReadFile = methods.readFile
	}
	if s.dialect.writesFiles {
		editor.WriteFile = methods.writeFile
	}
	if s.dialect.hasTerminal {
		editor.Execute = methods.execute
	}
	if opts.Remote {
		return project.Remote(*opts.Projects, id, cwd, editor)
	}
	return project.Local(*opts.Projects, id, cwd, editor)
}

// editorMethods calls a client's file and terminal methods for one session.
type editorMethods struct {
	conn    *conn
	session sdk.SessionId
}

// editorError says what a failed request means.
func editorError(ctx context.Context, err error) error {
	refusal, refused := errors.AsType[*sdk.RequestError](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case refused && refusal.Code == codeNotFound:
		return fs.ErrNotExist
	case refused:
		return fmt.Errorf("the editor refused (%.300s)", cmp.Or(gjson.Get(refusal.Error(), "data.details").Str, refusal.Message))
	}
	return errors.New("the editor did not answer")
}

func (e editorMethods) readFile(ctx context.Context, path string) (string, error) {
	file, err := sendRequest[sdk.ReadTextFileResponse](ctx, e.conn, sdk.ClientMethodFsReadTextFile, sdk.ReadTextFileRequest{SessionId: e.session, Path: path})
	return file.Content, editorError(ctx, err)
}

func (e editorMethods) writeFile(ctx context.Context, path, content string) error {
	_, err := sendRequest[empty](ctx, e.conn, sdk.ClientMethodFsWriteTextFile, sdk.WriteTextFileRequest{SessionId: e.session, Path: path, Content: content})
	return editorError(ctx, err)
}

// terminalRef is how requests name a terminal.
type terminalRef struct {
	Session  sdk.SessionId `json:"sessionId"`
	Terminal string        `json:"terminalId"`
}

// sendDespiteCancel is [sendRequest] for a request that a cancel must not cut short, or a command would go on running.
func sendDespiteCancel[T any](ctx context.Context, c *conn, method string, params any) (T, error) {
	// Until a cancel there is no limit, since an editor may ask its user before it starts a terminal.
	finishing, cancel := wait.Linger(ctx, terminalTimeout)
	defer cancel()
	result, err := sendRequest[T](finishing, c, method, params)
	return result, editorError(finishing, err)
}

func (e editorMethods) execute(ctx context.Context, p workspace.Process) (workspace.Exit, error) {
	if err := ctx.Err(); err != nil {
		return workspace.Exit{}, err
	}
	create := sdk.CreateTerminalRequest{SessionId: e.session, Command: p.Args[0], Args: p.Args[1:], Cwd: &p.Dir, OutputByteLimit: new(int64(workspace.MaxOutput))}
	for _, variable := range p.Env {
		name, value, _ := strings.Cut(variable, "=")
		create.Env = append(create.Env, sdk.EnvVariable{Name: name, Value: value})
	}
	terminal, err := sendDespiteCancel[terminalRef](ctx, e.conn, sdk.ClientMethodTerminalCreate, create)
	if err != nil {
		return workspace.Exit{}, err
	}
	terminal.Session = e.session
	defer sendDespiteCancel[empty](ctx, e.conn, sdk.ClientMethodTerminalRelease, terminal) //nolint:errcheck // nothing more can be done
	if p.ShowTerminal != nil {
		p.ShowTerminal(terminal.Terminal)
	}

	exit := workspace.Exit{Code: -1}
	ended, err := sendRequest[struct{ ExitCode *int }](ctx, e.conn, sdk.ClientMethodTerminalWaitForExit, terminal)
	switch {
	case ctx.Err() != nil:
		_, _ = sendDespiteCancel[empty](ctx, e.conn, sdk.ClientMethodTerminalKill, terminal) // a release ends the command too
	case err != nil:
		return exit, editorError(ctx, err)
	case ended.ExitCode != nil:
		exit.Code = *ended.ExitCode
	}
	printed, err := sendDespiteCancel[sdk.TerminalOutputResponse](ctx, e.conn, sdk.ClientMethodTerminalOutput, terminal)
	exit.Output, exit.StartCut = printed.Output, printed.Truncated
	return exit, err
}
