package console

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/styled"
)

const (
	// maxHistory is how many entries are recalled. The file is cut back to that many when it has twice as many.
	maxHistory = 1000
	// maxKeptEntry keeps pasted logs and files out of the history's file.
	maxKeptEntry = 16 << 10
)

// History is what was typed earlier, also in other runs. Its file has one JSON string on each line.
type History struct {
	path    string // "" once it could not be written
	mask    func(string) string
	entries []string
}

// OpenHistory reads the history at path, passing over what it cannot read. Mask hides secrets in what is saved.
func OpenHistory(path string, mask func(string) string) *History {
	h := &History{path: path, mask: mask}
	data, _ := os.ReadFile(path) // Add reports a file that cannot be used
	lines := bytes.SplitAfter(data, []byte("\n"))
	recent := lines[max(0, len(lines)-1-maxHistory):]
	for _, line := range recent {
		var text string
		if json.Unmarshal(line, &text) == nil {
			h.entries = append(h.entries, styled.Safe(text))
		}
	}
	if len(lines) > 2*maxHistory && os.WriteFile(path+".new", bytes.Join(recent, nil), 0o600) == nil {
		_ = os.Rename(path+".new", path) // the next run tries again
	}
	return h
}

// Len returns the number of entries.
func (h *History) Len() int { return len(h.entries) }

// At returns an entry. The oldest is the first.
func (h *History) At(i int) string { return h.entries[i] }

// Add appends an entry. One that begins with a space is not saved, as in shells. It fails at most once.
func (h *History) Add(text string) error {
	if strings.TrimSpace(text) == "" || h.Len() > 0 && h.At(h.Len()-1) == text {
		return nil
	}
	h.entries = append(h.entries, text)
	if h.path == "" || text[0] == ' ' || len(text) > maxKeptEntry {
		return nil
	}
	err := h.save(h.mask(text))
	if err != nil {
		h.path = ""
	}
	return err
}

// save appends with one write, so that several conversations can share the file.
func (h *History) save(text string) error {
	if err := os.MkdirAll(filepath.Dir(h.path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(h.path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(text), file.Close())
}
