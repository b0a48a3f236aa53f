package project

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/tools/project/workspace"
)

// This file shows the calls of Hermes's own file and terminal tools.

// markHostCall is a [runtime.Loan]'s Watch that keeps such a call from passing for work on the project.
func markHostCall(call runtime.ToolCall) (runtime.ToolCall, bool) {
	switch call.Name {
	case "read_file", "write_file", "patch", "search_files", "terminal", "execute_code":
		call.Title = "On the Hermes host: " + call.Title
	}
	return call, true
}

// sharedDisk gives each of Hermes's edits a true diff, by reading the file before and after it.
type sharedDisk struct {
	root  string
	edits map[string]*watchedEdit // by the call's id
}

type watchedEdit struct {
	diff     runtime.Diff
	usable   bool // both sides could be read
	finished bool
}

// watch is a [runtime.Loan]'s Watch.
func (s *sharedDisk) watch(call runtime.ToolCall) (runtime.ToolCall, bool) {
	if call.Name == "read_file" && filepath.IsAbs(call.Subject) {
		call.Path = call.Subject
	}
	if call.Name != "write_file" && call.Name != "patch" {
		return call, true
	}
	edit := s.edits[call.ID]
	if edit == nil {
		edit = s.begin(call)
	}
	if call.Status >= runtime.Done && !edit.finished {
		text, exists, ok := snapshot(edit.diff.Path)
		// Nothing differs if the edit failed, was made before the first read, or was of another file.
		edit.diff.New, edit.finished = text, true
		edit.usable = edit.usable && ok && exists && (text != edit.diff.Old || edit.diff.Created)
	}
	if edit.finished && edit.usable {
		call.Path, call.Diff, call.Output = edit.diff.Path, &edit.diff, ""
	} else if filepath.IsAbs(call.Subject) {
		call.Path = call.Subject
	}
	return call, true
}

func (s *sharedDisk) begin(call runtime.ToolCall) *watchedEdit {
	path := filepath.Clean(call.Subject)
	if !filepath.IsAbs(path) { // a guess, which stands only if that file then changes
		path = filepath.Join(s.root, path)
	}
	old, exists, ok := snapshot(path)
	edit := &watchedEdit{diff: runtime.Diff{Path: path, Old: old, Created: !exists}, usable: ok}
	if s.edits == nil {
		s.edits = map[string]*watchedEdit{}
	}
	s.edits[call.ID] = edit
	return edit
}

// snapshot reads a file for a diff. It is not ok unless the file is missing, or is text of a size that can be shown.
func snapshot(path string) (text string, exists, ok bool) {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > workspace.MaxFile {
		return "", false, errors.Is(err, fs.ErrNotExist)
	}
	data, err := os.ReadFile(path)
	return string(data), true, err == nil && isUTF8Text(string(data))
}
