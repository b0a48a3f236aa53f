package main

import (
	"cmp"
	"errors"
	"fmt"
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

const deliverable = "deliverable.md"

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

func readJobFile(path string) (string, error) {
	text, err := settings.ReadText(path)
	if err == nil && !utf8.ValidString(text) {
		err = fmt.Errorf("%s is not UTF-8; save it in that encoding", path)
	}
	return text, err
}
