// Package project lets a model work on the directory that a session's user has open, wherever the model
// runs. It chooses the way there, and lends five tools that ask the user before they change anything.
package project

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path"
	"path/filepath"
	goruntime "runtime"
	"sync/atomic"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/tools/project/link"
	"buzz-hermes-acp/tools/project/workspace"
)

// Route has the ways by which a backend may reach a project. The first that is possible is taken.
type Route struct {
	// Direct says that the backend runs its tool loop in this process.
	Direct bool
	// Lender, if set, brings Hermes's calls here. Key is a secret from which sessions' tokens are derived.
	Lender link.Lender
	Key    string
	// SharesDisk, if set, reports whether Hermes's own tools work on a directory of this machine.
	SharesDisk func(dir string) bool
	// Advice is a sentence that tells the user how to make a way, for when there is none.
	Advice string
	// Secrets are kept out of every result.
	Secrets secret.Set
}

// Project is one session's directory. It is safe for concurrent use.
type Project struct {
	route   Route
	token   link.Token
	files   workspace.Workspace
	system  string // what commands run in
	refusal string // why the directory is not lent, as a clause; usually ""

	acceptsEdits atomic.Bool
	warned       atomic.Bool // the user knows that it is out of reach
}

// Local returns the project in a directory of this machine. It returns nil for no directory or the top
// one, which is what scripts give.
func Local(route Route, session runtime.ConversationID, dir string, editor workspace.Editor) *Project {
	dir = filepath.Clean(dir)
	if !filepath.IsAbs(dir) || dir == filepath.Dir(dir) {
		return nil
	}
	p := newProject(route, session, workspace.Local{Dir: dir, Editor: editor, Secrets: route.Secrets})
	p.system = goruntime.GOOS + ", with " + workspace.ShellName
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		p.refusal = "it is not a directory on this machine"
	} else if holdsHome(info) {
		p.refusal = "it holds your whole home directory. Open the project's own directory"
	}
	return p
}

// holdsHome reports whether a directory is the user's home or lies above it, by its name or after its links.
func holdsHome(dir os.FileInfo) bool {
	home, _ := os.UserHomeDir()
	resolved, _ := filepath.EvalSymlinks(home)
	return holds(dir, home) || holds(dir, resolved)
}

// holds reports whether dir is the directory at an absolute path, or one of those on the way there.
func holds(dir os.FileInfo, name string) bool {
	for previous := ""; filepath.IsAbs(name) && name != previous; previous, name = name, filepath.Dir(name) {
		if info, err := os.Stat(name); err == nil && os.SameFile(info, dir) {
			return true
		}
	}
	return false
}

// Remote is [Local] for a directory on the machine of an editor that has connected over the network.
func Remote(route Route, session runtime.ConversationID, dir string, editor workspace.Editor) *Project {
	dir = path.Clean(dir)
	if dir == "." || dir == "/" {
		return nil
	}
	route.SharesDisk = nil
	p := newProject(route, session, workspace.Remote{Dir: dir, Editor: editor, Secrets: route.Secrets})
	p.system = "sh"
	switch parent := path.Dir(dir); {
	case !path.IsAbs(dir):
		p.refusal = "over /acp, its path must begin with a slash. Run buzz-hermes-acp on the editor's machine"
	case editor.ReadFile == nil:
		p.refusal = "this editor does not let an agent on another machine read files"
	case parent == "/home", parent == "/Users", dir == "/home", dir == "/Users", dir == "/root":
		p.refusal = "it holds a whole home directory. Open the project's own directory"
	}
	return p
}

func newProject(route Route, session runtime.ConversationID, files workspace.Workspace) *Project {
	// The token is part of the instructions, which must be the same on every turn and in every process.
	mac := hmac.New(sha256.New, []byte(route.Key))
	mac.Write([]byte("project " + session))
	return &Project{route: route, token: link.Token(tokenPrefix + hex.EncodeToString(mac.Sum(nil)[:12])), files: files}
}

// Root returns the project's absolute path.
func (p *Project) Root() string { return p.files.Root() }

func (p *Project) shownRoot() string { return textutil.OneLine(p.Root(), maxTitle) }

// Lends reports whether the model gets the project's tools. Only then does [Project.AcceptEdits] matter.
func (p *Project) Lends() bool { return p.refusal == "" && (p.route.Direct || p.route.Lender != nil) }

// AcceptEdits sets whether ordinary files are changed without a question, from the next call on.
func (p *Project) AcceptEdits(accept bool) { p.acceptsEdits.Store(accept) }

// AcceptsEdits returns what [Project.AcceptEdits] has set. At first it is false.
func (p *Project) AcceptsEdits() bool { return p.acceptsEdits.Load() }

// sharesDisk reports whether Hermes works on the project with its own tools.
func (p *Project) sharesDisk() bool {
	return !p.Lends() && p.route.SharesDisk != nil && p.route.SharesDisk(p.Root())
}

// Lend implements [runtime.Project].
func (p *Project) Lend(ctx context.Context, turn runtime.Borrower) runtime.Loan {
	root := markdown.Code(p.Root())
	switch {
	case p.Lends():
		return p.lendTools(ctx, turn)
	case p.sharesDisk():
		return runtime.Loan{Instruction: fmt.Sprintf(sharedInstruction, root), Watch: (&sharedDisk{root: p.Root()}).watch}
	}
	if !p.warned.Swap(true) {
		why := "Hermes's tools work on its own host. " + p.route.Advice
		if p.refusal != "" {
			why = "It is not lent, because " + p.refusal + "."
		}
		turn.Emit(runtime.Warning(fmt.Sprintf("The project at %s is out of reach. %s", p.shownRoot(), why)))
	}
	return runtime.Loan{Instruction: fmt.Sprintf(unreachableInstruction, root), Watch: markHostCall}
}

func (p *Project) lendTools(ctx context.Context, turn runtime.Borrower) runtime.Loan {
	l := newLoan(ctx, p, turn)
	lent := runtime.Loan{Instruction: fmt.Sprintf(toolsInstruction, markdown.Code(p.Root()), p.system), Watch: l.calls.watch, End: l.end}
	if p.route.Direct {
		lent.Tools = directTools(l.call)
		return lent
	}
	lent.Instruction += " " + fmt.Sprintf(tokenInstruction, p.token)
	if err := p.route.Lender.Lend(l.ctx, p.token, l.call); err != nil && ctx.Err() == nil {
		turn.Emit(runtime.Warning(fmt.Sprintf("The project at %s is out of reach for this turn, because %v.", p.shownRoot(), err)))
		lent.Note = linkDownNote
	}
	return lent
}

// What the model is told.
const (
	toolsInstruction = "The user has the project at %s open. Work on it with the tools project_read, project_search, project_edit, " +
		"project_write and project_run. Their paths are relative to that directory, and commands run there (%s). " +
		"The user is shown each change and each command, and is asked about it, so do not ask first yourself."
	tokenInstruction = `Give each of these tools the token %q, and never save it or pass it on: it works only for you, during this conversation's turns. ` +
		"The project is on the user's machine. Your other file and terminal tools cannot reach it, and what they find at the same path is not the project. " +
		"They are MCP tools, so their names have a prefix, and you may have to find them with tool_search. If you do not have them, say that the project is out of reach."
	sharedInstruction = "The user has the project at %s open, and your own file and terminal tools reach it. " +
		"That is not your working directory, so give absolute paths, and run commands there."
	unreachableInstruction = "The user has the project at %s open on their own machine, and you cannot reach it. " +
		"What your tools find, even at the same path, is not that project. Never work on a copy as if it were the project: " +
		"say that it is out of reach, ask for the files that you need, and show changes for the user to make."
	linkDownNote = "The link to the user's machine is down, so the project is out of reach for this turn. Do not work on a copy in its place."
)
