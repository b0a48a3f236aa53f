package hermes

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/textutil"
)

// maxToolName is how much of a tool's name is kept for the operator.
const maxToolName = 100

// tripwire is the guests' Hermes's last defence, against tools that its API does not list, such as those of MCP
// servers. When a run starts one, the run is stopped, and every process refuses guests until the operator has looked.
type tripwire struct {
	file string
	log  *slog.Logger
	// unsaved is the tool that tripped it, if the file could not be written.
	unsaved atomic.Pointer[string]
}

// isSafeTool also accepts the tools through which the newest Hermes finds and calls those of its toolsets.
func isSafeTool(name string) bool {
	for _, tools := range safeTools() {
		if slices.Contains(tools, name) {
			return true
		}
	}
	return name == "tool_search" || name == "tool_describe" || name == bridgeTool
}

// check stops a run if the tool that it has started is not safe. Hermes reports no start for a call of
// a tool that it lacks, so a model cannot trip the wire by merely trying.
func (w *tripwire) check(tool string, stop context.CancelCauseFunc) {
	if !isSafeTool(tool) {
		stop(runtime.Failf(w.trip(textutil.OneLine(tool, maxToolName)), "I stopped, because Hermes started a tool that is not for guests."))
	}
}

func (w *tripwire) trip(tool string) *UnsafeError {
	err := errors.Join(os.MkdirAll(filepath.Dir(w.file), 0o700), os.WriteFile(w.file, []byte(tool+"\n"), 0o600))
	if err != nil {
		w.unsaved.Store(&tool)
		w.log.Error("cannot record that the guests' Hermes is unsafe, so only this process refuses guests", "err", err)
	}
	return w.explain(tool)
}

// tripped returns nil if no run has started such a tool.
func (w *tripwire) tripped() *UnsafeError {
	if tool := w.unsaved.Load(); tool != nil {
		return w.explain(*tool)
	}
	tool, err := os.ReadFile(w.file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return &UnsafeError{"the state cannot be read (" + err.Error() + ")", "make it readable"}
	}
	return w.explain(strings.TrimSpace(string(tool)))
}

func (w *tripwire) explain(tool string) *UnsafeError {
	then := "delete " + w.file
	if w.unsaved.Load() != nil {
		then = "restart this program"
	}
	return &UnsafeError{
		"a guest's turn started the tool " + tool + ", which their Hermes's API does not list",
		"set `platform_toolsets: {api_server: [todo, no_mcp]}` in the profile's config.yaml, and then " + then,
	}
}
