package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/terminal"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/delivery"
	"buzz-hermes-acp/runtime/markdown"
)

const (
	deliverable = "deliverable.md"
	// These are the ARC-402 daemon's budgets, in characters.
	knowledgeBudget, datasetBudget = 50000, 20000
)

type jobCommand struct {
	Dir, Worker, Agreement, Capability string
	Init                               bool
}

func newJob(a *app) *cobra.Command {
	var c jobCommand
	cmd := command("job DIR", "Run one ARC-402 workroom job", 1, func(args []string) error {
		c.Dir = cmp.Or(args...)
		return c.run(a)
	})
	cmd.Long = cmd.Short + ".\n\nDIR holds task.md. The delivered files and _manifest.json are written there, and the root\nhash is printed."
	cmd.Flags().BoolVar(&c.Init, "init", false, "create a worker directory instead, in DIR if given")
	cmd.Flags().StringVar(&c.Worker, "worker", "", "the worker's `DIR`, if not $ARC402_WORKER_DIR or ~/.arc402/worker")
	cmd.Flags().StringVar(&c.Agreement, "agreement", "", "the agreement's `ID`, if not $ARC402_JOB_ID or in DIR's name")
	cmd.Flags().StringVar(&c.Capability, "capability", "general", "the `NAME` of what the worker was hired for")
	return cmd
}

func (c jobCommand) run(a *app) error {
	if c.Worker = cmp.Or(c.Worker, os.Getenv("ARC402_WORKER_DIR")); c.Worker != "" {
		if _, err := os.Stat(c.Worker); err != nil && !c.Init {
			return fmt.Errorf("the worker directory: %w", err)
		}
	} else if home, err := os.UserHomeDir(); err == nil {
		c.Worker = filepath.Join(home, ".arc402", "worker")
	}
	if c.Init && cmp.Or(c.Dir, c.Worker) == "" {
		return usagef("name the worker's directory")
	}
	if c.Init {
		return scaffoldWorker(cmp.Or(c.Dir, c.Worker))
	}
	if c.Dir == "" {
		return usagef("name the job's directory")
	}
	if err := a.start(slog.LevelWarn); err != nil {
		return err
	}
	dir, err := filepath.Abs(c.Dir)
	if err != nil {
		return err
	}
	c.Agreement = cmp.Or(c.Agreement, os.Getenv("ARC402_JOB_ID"), strings.TrimPrefix(filepath.Base(dir), "agreement-"))
	if _, err := os.Lstat(filepath.Join(c.Dir, deliverable)); err == nil {
		return fmt.Errorf("%s already holds %s; remove the earlier delivery to run the job again", c.Dir, deliverable)
	}
	prompt, err := c.prompt(a.log)
	if err != nil {
		return err
	}
	res, err := attachTerminal(a.sessions().NewSession(runtime.SessionOptions{})).Turn(untilHangUp(), prompt, false)
	if err = cmp.Or(err, terminal.Unfinished(res)); err == nil && strings.TrimSpace(res.Answer) == "" {
		err = errors.New("the answer is empty, so there is nothing to deliver")
	}
	if err == nil {
		err = c.deliver(res)
	}
	if err != nil && res.Answer != "" {
		fmt.Fprintf(os.Stderr, "The answer was:\n%s\n", terminal.Safe(res.Answer))
	}
	return turnError(err)
}

func (c jobCommand) deliver(res runtime.Result) error {
	remarks, files := res.Delivery()
	if !slices.ContainsFunc(files, func(f runtime.File) bool { return f.Name == deliverable }) {
		header := fmt.Sprintf("# Deliverable\n\nAgreement: %s\nCapability: %s\n\n---\n\n", c.Agreement, c.Capability)
		files = slices.Insert(files, 0, runtime.File{Name: deliverable, Content: []byte(header + res.Answer)})
	} else if remarks = strings.TrimSpace(remarks); remarks != "" {
		fmt.Fprintln(os.Stderr, terminal.Safe(remarks))
	}
	names, err := delivery.Save(c.Dir, files, delivery.JobFiles()...)
	if err != nil {
		return err
	}
	manifest, err := delivery.WriteManifest(c.Dir, c.Agreement, time.Now())
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Wrote %s and %s.\n", terminal.Safe(strings.Join(names, ", ")), delivery.ManifestName)
	_, err = fmt.Println(manifest.RootHash)
	return err
}

// prompt fences the task, which a stranger wrote, and takes the worker's own files as they are.
func (c jobCommand) prompt(log *slog.Logger) (string, error) {
	task, err := readJobFile(filepath.Join(c.Dir, "task.md"))
	if err != nil {
		return "", err
	} else if strings.TrimSpace(task) == "" {
		return "", fmt.Errorf("%s is empty", filepath.Join(c.Dir, "task.md"))
	}
	worker, err := readWorker(c.Worker, log)
	return strings.Join(slices.Concat([]string{fmt.Sprintf("ARC-402 job %q, for the capability %q.", c.Agreement, c.Capability)}, worker, []string{
		"The client's task:\n\n" + markdown.Fence(task, "markdown"),
		"Do the task, and hand over the result in a delivery block that includes " + deliverable + ".",
	}), "\n\n---\n\n"), err
}

// readWorker returns what the worker in dir knows. Every file is optional, and dir may be "".
func readWorker(dir string, log *slog.Logger) ([]string, error) {
	if dir == "" {
		return nil, nil
	}
	var parts []string
	for _, name := range []string{"SOUL.md", "IDENTITY.md", "memory/learnings.md"} {
		if text, err := readJobFile(filepath.Join(dir, name)); err == nil {
			parts = append(parts, "From your "+name+":\n\n"+text)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	knowledge, err1 := readFolder(filepath.Join(dir, "knowledge"), knowledgeBudget, log)
	datasets, err2 := readFolder(filepath.Join(dir, "datasets"), datasetBudget, log)
	return slices.Concat(parts, knowledge, datasets), errors.Join(err1, err2)
}

func readJobFile(path string) (string, error) {
	text, err := settings.ReadText(path)
	if err == nil && !utf8.ValidString(text) {
		err = fmt.Errorf("%s is not UTF-8; save it in that encoding", path)
	}
	return text, err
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
		text, err := readJobFile(path)
		if err != nil && !errors.Is(err, settings.ErrTooLarge) {
			return nil, err
		}
		if budget -= utf8.RuneCountInString(text); budget < 0 || err != nil {
			log.Warn("this file and those after it do not fit, and are left out", "file", path)
			break
		}
		parts = append(parts, fmt.Sprintf("From your %s/%s:\n\n%s", filepath.Base(dir), entry.Name(), text))
	}
	return parts, err
}

func scaffoldWorker(dir string) error {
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
			fmt.Println("Kept", path)
			continue
		}
		if err := os.WriteFile(path, []byte(file[1]), 0o600); err != nil {
			return err
		}
		fmt.Println("Wrote", path)
	}
	return nil
}
