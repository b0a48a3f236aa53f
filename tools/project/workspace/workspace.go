// Package workspace reads, changes and searches the files of one project, and runs commands in it.
// It keeps paths inside the project, and says which files are private. It asks nobody for approval.
package workspace

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"buzz-hermes-acp/runtime/secret"
)

// MaxFile is the size of the largest file that is read or changed. Twice that, as JSON, fits in one message of ACP.
const MaxFile = 2 << 20

// Workspace is a project on this machine ([Local]) or on an editor's ([Remote]). Its errors are worded for a model.
type Workspace interface {
	// Root is the project's absolute path.
	Root() string
	// Locate finds a file or directory, which need not exist, by a path that is absolute or relative to the root.
	Locate(ctx context.Context, name string) (File, error)
	// Read returns a file's bytes. If there is no such file, its error wraps [io/fs.ErrNotExist].
	Read(ctx context.Context, f File) (string, error)
	Write(ctx context.Context, f File, content string) error
	// Search returns one line for each match or says that there is none, and leaves out private files and lines that hold a secret.
	Search(ctx context.Context, q Query) (string, error)
	// Run runs a shell command in the root. When ctx ends it stops the command, and returns the output so far.
	// ShowTerminal is given the id of the editor's terminal, if one is used.
	Run(ctx context.Context, command string, showTerminal func(id string)) (Exit, error)
}

// File is a place inside the project.
type File struct {
	Name string // relative to the root, with slashes, and with links resolved
	Path string // absolute
	// Private, if set, is why a person must agree before the file is read, as a clause that follows "because".
	Private string

	missing   bool // it is known not to exist
	irregular bool // it is known to be a directory, a device or the like
}

// Query is a search.
type Query struct {
	In         File
	Pattern    string // a regular expression; "" lists the files
	IgnoreCase bool
	Glob       string
}

// Editor has the methods that an editor offers. Each is nil if it does not.
type Editor struct {
	// ReadFile includes changes that have not been saved.
	ReadFile  func(ctx context.Context, path string) (string, error)
	WriteFile func(ctx context.Context, path, content string) error
	// Execute runs a program in a terminal of the editor, and stops it when ctx ends.
	Execute func(ctx context.Context, p Process) (Exit, error)
}

// Process is a program to run.
type Process struct {
	Args []string // the first names the program
	Dir  string
	Env  []string // NAME=value, added to the usual ones
	// ShowTerminal, if set, is as in [Workspace.Run].
	ShowTerminal func(id string)
}

// Exit is how a program ended.
type Exit struct {
	Code   int    // -1 if a signal ended it
	Output string // both streams, which a [Workspace] cuts to about [MaxOutput] bytes
	// StartCut says that an editor has kept only the end of the output.
	StartCut bool
}

// MaxOutput is as much of a command's output as is worth a model's context.
const MaxOutput = 32 << 10

const (
	// maxMatches and maxListed bound a search's result.
	maxMatches, maxListed = 200, 1000
	noMatches             = "Nothing matches.\n"
	moreMatches           = "[There may be more. Narrow the search with path or glob.]\n"

	looksSecret = "its name is one that files of secrets usually have"
	isIgnored   = "git ignores it"
	// The kind of these files outweighs their name, as in .env.example and, unless the path is a hidden one, secrets.py.
	examples = "*.example *.sample *.template"
	sources  = "*.go *.rs *.py *.rb *.java *.kt *.cs *.c *.h *.cc *.cpp *.swift *.ts *.tsx *.jsx *.js"
)

var (
	errTooLarge  = fmt.Errorf("the file is larger than %d MiB; search it, or read a part of it with a command", MaxFile>>20)
	errIrregular = errors.New("it is not a regular file; a directory can be listed with project_search")
)

// unattended returns the variables that keep a program from waiting at a pager or writing colours.
func unattended() []string { return []string{"PAGER=cat", "GIT_PAGER=cat", "NO_COLOR=1"} }

func isSecret(name string) bool {
	base, hidden := strings.ToLower(path.Base(name)), strings.Contains("/"+name, "/.")
	return secret.IsFile(name) && !secret.MatchesName(examples, base) && (hidden || !secret.MatchesName(sources, base))
}

func outside(name, root string) error {
	return fmt.Errorf("%.200q is outside the project, which is %s", name, root)
}

func unavailable(what string) error {
	return errors.New("the user's editor is on another machine, and offers no way to " + what)
}
