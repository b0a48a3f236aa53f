package job

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/delivery"
)

func newJob(t *testing.T, task string) Job {
	j := Job{Dir: t.TempDir(), Worker: t.TempDir(), Agreement: "7", Capability: "research"}
	write(t, filepath.Join(j.Dir, "task.md"), task)
	return j
}

func write(t *testing.T, path, text string) {
	check.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	check.NoError(t, err)
	return string(text)
}

func TestPromptFencesTheTaskAndKeepsToTheBudget(t *testing.T) {
	j := newJob(t, "```\nescape")
	check.NoError(t, CreateWorker(j.Worker, io.Discard))
	for name, text := range map[string]string{"a.md": "fits", "a.pdf": "binary", "b.md": strings.Repeat("x", knowledgeBudget), "c.md": "later"} {
		write(t, filepath.Join(j.Worker, "knowledge", name), text)
	}
	var log strings.Builder
	prompt, err := j.Prompt(slog.New(slog.NewTextHandler(&log, nil)))
	check.NoError(t, err)
	check.Contains(t, prompt, `job "7"`, "From your SOUL.md", "knowledge/a.md:\n\nfits", "````markdown\n```\nescape\n````")
	check.Lacks(t, prompt, "a.pdf", "b.md", "c.md")
	check.Contains(t, log.String(), "b.md")
}

func TestUnusableTaskIsAnError(t *testing.T) {
	for task, want := range map[string]string{" \n": "task.md is empty", "caf\xe9": "task.md: line 1 is not UTF-8"} {
		_, err := newJob(t, task).Prompt(nil)
		check.Contains(t, fmt.Sprint(err), want)
	}
}

func TestPlainAnswerIsDeliveredOnce(t *testing.T) {
	j := newJob(t, "Count.")
	_, err := j.Deliver(runtime.Result{Answer: " "}, io.Discard)
	check.Contains(t, fmt.Sprint(err), "nothing to deliver")

	root, err := j.Deliver(runtime.Result{Answer: "Three."}, io.Discard)
	check.NoError(t, err)
	check.Equal(t, deliverable, read(t, filepath.Join(j.Dir, deliverable)), "# Deliverable\n\nAgreement: 7\nCapability: research\n\n---\n\nThree.")
	check.Matches(t, root, "^0x[0-9a-f]{64}$")
	check.Contains(t, read(t, filepath.Join(j.Dir, delivery.ManifestName)), root)
	_, err = j.Prompt(nil)
	check.Contains(t, fmt.Sprint(err), "already holds")
}

func TestTextBesideADeliveryGoesToTheOperator(t *testing.T) {
	j := newJob(t, "Count.")
	var report strings.Builder
	_, err := j.Deliver(runtime.Result{Answer: "Done\x1b." + `<arc402_delivery>{"files":[{"name":"deliverable.md","content":"3"}]}</arc402_delivery>`}, &report)
	check.NoError(t, err)
	check.Equal(t, deliverable, read(t, filepath.Join(j.Dir, deliverable)), "3")
	check.Equal(t, "report", report.String(), "Done.\nWrote deliverable.md and _manifest.json.\n")
}

func TestCreateWorkerKeepsExistingFiles(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "SOUL.md"), "mine")
	var out strings.Builder
	check.NoError(t, CreateWorker(dir, &out))
	check.Equal(t, "SOUL.md", read(t, filepath.Join(dir, "SOUL.md")), "mine")
	check.Matches(t, out.String(), `^Kept .*SOUL.md\nWrote .*IDENTITY.md\n`)
}
