package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"unicode/utf8"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/tools/project/workspace"
)

const byteOrderMark = "\uFEFF"

var (
	errNotUTF8  = errors.New("it is not UTF-8 text, and changing it here could damage it; use project_run")
	errChanged  = errors.New("it has changed since the edit was proposed, so nothing was written; read it again")
	errTooLarge = fmt.Errorf("it would be larger than %d MiB", workspace.MaxFile>>20)
)

type editArgs struct {
	Path       string `json:"path"`
	OldText    string `json:"old_text" jsonschema:"description=The exact text to replace. It must occur once"`
	NewText    string `json:"new_text"`
	ReplaceAll bool   `json:"replace_all,omitempty" jsonschema:"description=Replace every occurrence"`
}

func (op *operation) edit(ctx context.Context, args editArgs) (string, error) {
	f, err := op.locate(ctx, args.Path)
	if err != nil {
		return "", err
	}
	old, err := op.readWithConsent(ctx, f) // whether the text is found would give the content away
	if err != nil {
		return "", err
	}
	if !isUTF8Text(old) {
		return "", fileError(f, errNotUTF8)
	}
	from, to := inLineEndsOf(old, args.OldText), inLineEndsOf(old, args.NewText)
	// Only what the model is shown can match, or an edit could damage a secret and its result could give one away.
	pieces, count := op.project.route.Secrets.Split(old), 0
	for i := 0; i < len(pieces); i += 2 {
		count += strings.Count(pieces[i], from)
	}
	switch {
	case from == "":
		err = errors.New("old_text is empty; use project_write for a whole file")
	case count == 0:
		err = errors.New("old_text was not found; read the file again, and copy the text exactly")
	case count > 1 && !args.ReplaceAll:
		err = fmt.Errorf("old_text occurs %d times; give more of the text around it, or set replace_all", count)
	case len(old)+count*(len(to)-len(from)) > workspace.MaxFile:
		err = errTooLarge
	}
	if err != nil {
		return "", fileError(f, err)
	}
	for i := 0; i < len(pieces); i += 2 {
		pieces[i] = strings.ReplaceAll(pieces[i], from, to)
	}
	return op.change(ctx, f, runtime.Diff{Path: f.Path, Old: old, New: strings.Join(pieces, "")})
}

type writeArgs struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

func (op *operation) write(ctx context.Context, args writeArgs) (string, error) {
	f, err := op.locate(ctx, args.Path)
	if err != nil {
		return "", err
	}
	d, err := op.current(ctx, f)
	if err != nil {
		return "", fileError(f, err)
	}
	d.New = inLineEndsOf(d.Old, args.Content)
	if strings.HasPrefix(d.Old, byteOrderMark) {
		d.New = byteOrderMark + strings.TrimPrefix(d.New, byteOrderMark)
	}
	if len(d.New) > workspace.MaxFile {
		return "", fileError(f, errTooLarge)
	}
	return op.change(ctx, f, d)
}

// current returns the old side of a change to a file.
func (op *operation) current(ctx context.Context, f workspace.File) (runtime.Diff, error) {
	old, err := op.files.Read(ctx, f)
	if errors.Is(err, fs.ErrNotExist) {
		return runtime.Diff{Path: f.Path, Created: true}, nil
	} else if err == nil && !isUTF8Text(old) {
		err = errNotUTF8
	}
	return runtime.Diff{Path: f.Path, Old: old}, err
}

// change shows a diff, asks for it where that is needed, and makes exactly that change.
func (op *operation) change(ctx context.Context, f workspace.File, d runtime.Diff) (string, error) {
	mask := op.project.route.Secrets.Mask
	switch {
	case d.Old == d.New && !d.Created && f.Private == "":
		return f.Name + " already has that content.", nil
	case mask(d.Old) != d.Old && strings.Count(d.New, secret.Placeholder) > strings.Count(d.Old, secret.Placeholder):
		return "", fileError(f, errors.New("a secret in it was hidden from you, and would be overwritten; edit only the lines around it"))
	}
	op.card.Diff = &d
	if reason := op.reasonToAsk(f); reason != "" {
		verb := "Change "
		if d.Created {
			verb = "Create "
		}
		if err := op.ask(ctx, runtime.Approval{Command: verb + f.Name, Reason: reason, Diff: &d}); err != nil {
			return "", err
		}
		if err := op.checkUnchanged(ctx, f, d); err != nil {
			return "", fileError(f, err)
		}
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	if err := op.files.Write(ctx, f, d.New); err != nil {
		return "", fileError(f, err)
	}
	return f.Name + " has been written.", nil
}

// reasonToAsk returns why a change to a file needs a yes, or "" if it does not.
func (op *operation) reasonToAsk(f workspace.File) string {
	switch {
	case f.Private != "":
		return "a change to a private file: " + f.Private
	case !op.project.AcceptsEdits():
		return "a change to your project"
	case strings.Contains("/"+f.Name, "/."): // such as .gitignore, .vscode/tasks.json and .husky/pre-commit
		return "a change to a hidden file, which may decide what runs or what is private"
	case strings.EqualFold(path.Base(f.Name), "HEAD"):
		return "with a file of this name, git may take its directory for a repository, and run what is configured there"
	}
	return ""
}

// checkUnchanged fails if the user has changed or moved a file while the question was open.
func (op *operation) checkUnchanged(ctx context.Context, f workspace.File, d runtime.Diff) error {
	again, err := op.files.Locate(ctx, f.Name)
	if err != nil {
		return err
	}
	now, err := op.current(ctx, again)
	if err == nil && (again.Name != f.Name || now.Old != d.Old || now.Created != d.Created) {
		return errChanged
	}
	return err
}

func isUTF8Text(content string) bool {
	return utf8.ValidString(content) && !strings.Contains(content, "\x00")
}

// inLineEndsOf gives text the line ends of a file that has only CRLF, since models write LF.
func inLineEndsOf(file, text string) string {
	if lines := strings.Count(file, "\n"); lines == 0 || lines != strings.Count(file, "\r\n") {
		return text
	}
	return strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\n", "\r\n")
}
