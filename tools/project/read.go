package project

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/textutil"
	"buzz-hermes-acp/tools/project/workspace"
)

// maxRead is the most text that one call returns. Hermes moves a result of 100,000 characters to a file, and JSON may double it.
const maxRead = 40 << 10

type readArgs struct {
	Path  string `json:"path"`
	Line  int    `json:"line,omitempty" jsonschema:"description=The first line to read. The file's first is 1"`
	Limit int    `json:"limit,omitempty" jsonschema:"description=How many lines"`
}

func (op *operation) read(ctx context.Context, args readArgs) (string, error) {
	f, err := op.locate(ctx, args.Path)
	if err != nil {
		return "", err
	}
	content, err := op.readWithConsent(ctx, f)
	if err != nil {
		return "", err
	}
	text, err := textutil.Decode([]byte(content))
	if err != nil {
		return "", fileError(f, err)
	}
	// A secret is masked before the text is cut, since half of one is not recognised.
	text, op.card.Output = page(op.project.route.Secrets.Mask(text), max(args.Line, 1), args.Limit)
	return text, nil
}

// readWithConsent reads a file whose content the model will learn. For a private one it asks, once in a turn.
func (op *operation) readWithConsent(ctx context.Context, f workspace.File) (string, error) {
	if f.Private != "" && !op.readable[f.Name] {
		if err := op.ask(ctx, runtime.Approval{Command: "Read " + f.Name, Reason: "the model would see a private file: " + f.Private, Reads: true}); err != nil {
			return "", err
		}
		op.readable[f.Name] = true
	}
	content, err := op.files.Read(ctx, f)
	if err != nil {
		return "", fileError(f, err)
	}
	return content, nil
}

// page returns up to limit lines of a text from the line first, or with no limit as many as fit. Unless that
// is all of the text, a last line says what is left. The summary is for the user.
func page(text string, first, limit int) (lines, summary string) {
	var kept strings.Builder
	total, last, full, cut := 0, first-1, false, ""
	for line := range strings.Lines(text) {
		total++
		if total < first || full {
			continue
		}
		if kept.Len() == 0 && len(line) > maxRead {
			line, _ = textutil.Cut(line, maxRead)
			cut = " That line is cut short."
		}
		full = kept.Len()+len(line) > maxRead || limit > 0 && total-first >= limit
		if !full {
			kept.WriteString(line)
			last = total
		}
	}
	summary = fmt.Sprintf("Lines %d to %d of %d.%s", first, last, total, cut)
	switch {
	case last < first:
		summary = fmt.Sprintf("The file has %d lines.", total)
	case first == 1 && last == total && cut == "":
		return text, summary
	}
	return strings.TrimSuffix(kept.String(), "\n") + "\n[" + summary + "]", summary
}

type searchArgs struct {
	Query      string `json:"query,omitempty" jsonschema:"description=A regular expression for one line. Leave it out to list files"`
	Path       string `json:"path,omitempty" jsonschema:"description=A directory or file. The default is the whole project"`
	Glob       string `json:"glob,omitempty" jsonschema:"description=Only files that match\\, such as *.go"`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
}

func (op *operation) search(ctx context.Context, args searchArgs) (string, error) {
	in, err := op.files.Locate(ctx, cmp.Or(args.Path, "."))
	if err != nil {
		return "", err
	}
	if in.Private != "" && in.Name != "." {
		return "", fmt.Errorf("%s is not searched, because %s. The user is asked if you use project_read or project_run on it", in.Name, in.Private)
	}
	found, err := op.files.Search(ctx, workspace.Query{In: in, Pattern: args.Query, IgnoreCase: args.IgnoreCase, Glob: args.Glob})
	if err != nil {
		return "", fileError(in, err)
	}
	op.card.Output = found
	return found, nil
}
