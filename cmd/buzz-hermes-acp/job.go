package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/job"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/record"
)

type jobCommand struct {
	job.Job
	Init bool
}

func newJob(a *app.App) *cobra.Command {
	var c jobCommand
	cmd := command("job DIR", "Run one ARC-402 workroom job", 1, func(args []string) error {
		c.Dir = cmp.Or(args...)
		return c.run(a)
	})
	cmd.Long = cmd.Short + ".\n\nARC-402 is a protocol by which agents are hired.\nDIR holds task.md. The delivered files and _manifest.json are written there, and the root\nhash is printed."
	cmd.Flags().BoolVar(&c.Init, "init", false, "create a worker directory instead, in DIR if given")
	cmd.Flags().StringVar(&c.Worker, "worker", "", "the worker's `DIR`, if not $ARC402_WORKER_DIR or ~/.arc402/worker")
	cmd.Flags().StringVar(&c.Agreement, "agreement", "", "the agreement's `ID`, if not $ARC402_JOB_ID or in DIR's name")
	cmd.Flags().StringVar(&c.Capability, "capability", "general", "the `NAME` of what the worker was hired for")
	return cmd
}

func (c jobCommand) run(a *app.App) error {
	c.Worker = cmp.Or(c.Worker, os.Getenv("ARC402_WORKER_DIR"))
	if c.Worker == "" {
		c.Worker = job.DefaultWorker()
	} else if _, err := os.Stat(c.Worker); err != nil && !c.Init {
		return fmt.Errorf("the worker directory: %w", err)
	}
	switch {
	case c.Init && cmp.Or(c.Dir, c.Worker) == "":
		return app.Usagef("name the worker's directory")
	case c.Init:
		return job.CreateWorker(cmp.Or(c.Dir, c.Worker), os.Stdout)
	case c.Dir == "":
		return app.Usagef("name the job's directory, which holds task.md; see `%s job --help`", program)
	}
	if err := a.StartForPerson(); err != nil {
		return err
	}
	fromName, err := job.AgreementOf(c.Dir)
	if err != nil {
		return err
	}
	c.Agreement = cmp.Or(c.Agreement, os.Getenv("ARC402_JOB_ID"), fromName)
	prompt, err := c.Prompt(a.Log)
	if err != nil {
		return err
	}
	chat := terminal.NewChat(a.SessionRuntime().Sessions.New(runtime.SessionOptions{}), terminal.StandardStreams())
	chat.Front = record.Job
	chat.Unattended = true // also at a terminal, since the task is a stranger's
	res, err := chat.Turn(untilHangUp(), prompt)
	err = cmp.Or(err, terminal.Unfinished(res))
	if err == nil {
		err = c.deliver(res)
	}
	if err != nil && res.Answer != "" {
		fmt.Fprintf(os.Stderr, "The answer was:\n%s\n", terminal.Safe(res.Answer))
	}
	return turnError(err)
}

func (c jobCommand) deliver(res runtime.Result) error {
	rootHash, err := c.Deliver(res, os.Stderr)
	if err == nil {
		_, err = fmt.Println(rootHash)
	}
	return err
}
