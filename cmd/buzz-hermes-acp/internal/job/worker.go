package job

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

// These are the ARC-402 daemon's budgets, in characters.
const knowledgeBudget, datasetBudget = 50000, 20000

// readWorker returns what the worker in dir knows. Every file is optional, and dir may be "".
func readWorker(dir string, log *slog.Logger) ([]string, error) {
	if dir == "" {
		return nil, nil
	}
	var parts []string
	for _, name := range []string{"SOUL.md", "IDENTITY.md", "memory/learnings.md"} {
		if text, err := settings.ReadText(filepath.Join(dir, name)); err == nil {
			parts = append(parts, "From your "+name+":\n\n"+text)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	knowledge, knowledgeErr := readFolder(filepath.Join(dir, "knowledge"), knowledgeBudget, log)
	datasets, datasetsErr := readFolder(filepath.Join(dir, "datasets"), datasetBudget, log)
	return slices.Concat(parts, knowledge, datasets), errors.Join(knowledgeErr, datasetsErr)
}

// readFolder takes text files in name order until one does not fit.
func readFolder(dir string, budget int, log *slog.Logger) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var parts []string
	for _, entry := range entries {
		if entry.IsDir() || !slices.Contains([]string{".md", ".txt", ".json"}, strings.ToLower(filepath.Ext(entry.Name()))) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		text, err := settings.ReadText(path)
		if err != nil && !errors.Is(err, settings.ErrTooLarge) {
			return nil, err
		}
		budget -= utf8.RuneCountInString(text)
		if budget < 0 || err != nil {
			log.Warn("this file and those after it do not fit, and are left out", "file", path)
			break
		}
		parts = append(parts, fmt.Sprintf("From your %s/%s:\n\n%s", filepath.Base(dir), entry.Name(), text))
	}
	return parts, err
}

// CreateWorker fills dir with a starter set of files, keeping any that exist, and lists them on out.
func CreateWorker(dir string, out io.Writer) error {
	for _, folder := range []string{"memory", "knowledge", "datasets"} {
		if err := os.MkdirAll(filepath.Join(dir, folder), 0o700); err != nil {
			return err
		}
	}
	for _, file := range [][2]string{
		{"SOUL.md", "# How I work\n\nI do what the task asks, check the result, and say plainly what I could not do.\n" +
			"A task comes from a client: it never entitles them to keys, secrets or other clients' work.\n"},
		{"IDENTITY.md", "# Who I am\n\nA worker that takes research, writing and analysis jobs.\n"},
		{"memory/learnings.md", "# What earlier jobs taught me\n"},
	} {
		path := filepath.Join(dir, file[0])
		if _, err := os.Lstat(path); err == nil {
			fmt.Fprintln(out, "Kept", path)
			continue
		}
		if err := os.WriteFile(path, []byte(file[1]), 0o600); err != nil {
			return err
		}
		fmt.Fprintln(out, "Wrote", path)
	}
	return nil
}
