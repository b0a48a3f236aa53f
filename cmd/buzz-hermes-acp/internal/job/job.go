// Package job prepares the prompt of an ARC-402 workroom job, and writes its delivery.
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
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/delivery"
	"buzz-hermes-acp/runtime/markdown"
)

const deliverable = "deliverable.md"

// Job is one hire.
type Job struct {
	Dir        string // holds task.md, and gets the delivery
	Worker     string // the worker's directory, which may be "" or missing
	Agreement  string
	Capability string
}

// DefaultWorker returns the ARC-402 daemon's worker directory, or "" for a user with no home.
func DefaultWorker() string {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".arc402", "worker")
}

// AgreementOf returns the id in the name of a job's directory, which the daemon calls agreement-ID.
func AgreementOf(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	return strings.TrimPrefix(filepath.Base(dir), "agreement-"), err
}

// Prompt returns the text of the job's turn. The task is fenced, since a stranger wrote it, and the
// worker's own files are not. A job that has been delivered is an error.
func (j Job) Prompt(log *slog.Logger) (string, error) {
	if _, err := os.Lstat(filepath.Join(j.Dir, deliverable)); err == nil {
		return "", fmt.Errorf("%s already holds %s; remove the earlier delivery to run the job again", j.Dir, deliverable)
	}
	path := filepath.Join(j.Dir, "task.md")
	task, err := settings.ReadText(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("there is no %s, the file that says what the job is", path)
	} else if err != nil {
		return "", err
	}
	if strings.TrimSpace(task) == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	worker, err := readWorker(j.Worker, log)
	if err != nil {
		return "", err
	}
	parts := []string{fmt.Sprintf("ARC-402 job %q, for the capability %q.", j.Agreement, j.Capability)}
	parts = append(parts, worker...)
	parts = append(parts,
		"The client's task:\n\n"+markdown.Fence(task, "markdown"),
		"Do the task, and hand over the result in a delivery block that includes "+deliverable+".")
	return strings.Join(parts, "\n\n---\n\n"), nil
}

// Deliver writes the answer's files and their manifest, and returns the root hash. An answer with
// no deliverable.md becomes that file. What the operator should read goes to report.
func (j Job) Deliver(res runtime.Result, report io.Writer) (rootHash string, err error) {
	if strings.TrimSpace(res.Answer) == "" {
		return "", errors.New("the answer is empty, so there is nothing to deliver")
	}
	text, files, notes := res.Delivery()
	for _, note := range notes {
		fmt.Fprintln(report, terminal.Safe(note))
	}
	text = strings.TrimSpace(text)
	if !slices.ContainsFunc(files, func(f runtime.File) bool { return f.Name == deliverable }) {
		header := fmt.Sprintf("# Deliverable\n\nAgreement: %s\nCapability: %s\n\n---\n\n", j.Agreement, j.Capability)
		files = slices.Insert(files, 0, runtime.File{Name: deliverable, Content: []byte(header + strings.Join(slices.Insert(notes, 0, delivery.Elide(res.Answer)), "\n\n"))})
	} else if text != "" {
		fmt.Fprintln(report, terminal.Safe(text))
	}
	names, err := delivery.Save(j.Dir, files, delivery.JobFiles()...)
	if err != nil {
		return "", err
	}
	manifest, err := delivery.WriteManifest(j.Dir, j.Agreement, time.Now())
	if err != nil {
		return "", err
	}
	fmt.Fprintf(report, "Wrote %s and %s.\n", terminal.Safe(strings.Join(names, ", ")), delivery.ManifestName)
	return manifest.RootHash, nil
}
