package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/tools/project"
	"buzz-hermes-acp/tools/project/workspace"
)

// chatProject has the flags with which chat lends a directory.
type chatProject struct {
	Dir         string
	AcceptEdits bool
}

func (p *chatProject) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.Dir, "project", "", "let the model read, change and run things in `DIR`, asking before each change and command")
	cmd.Flags().BoolVar(&p.AcceptEdits, "accept-edits", false, "with --project, change ordinary files without asking")
	_ = cmd.MarkFlagDirname("project") // the flag exists
}

func (p chatProject) check() error {
	if p.Dir == "" && p.AcceptEdits {
		return app.Usagef("--accept-edits needs --project")
	} else if p.Dir == "" {
		return nil
	}
	if info, err := os.Stat(p.Dir); err != nil || !info.IsDir() {
		return app.Usagef("--project: %q is not a directory", p.Dir)
	}
	return nil
}

// open returns nil if no project was named.
func (p chatProject) open(a *app.App, session runtime.ConversationID) (lent runtime.Project, err error) {
	if p.Dir == "" {
		return lent, nil
	}
	dir, err := filepath.Abs(p.Dir)
	if err != nil {
		return nil, err
	}
	opened := project.Local(a.ProjectRoute(), session, dir, workspace.Editor{})
	if opened == nil {
		return nil, app.Usagef("--project: %s is the whole disk; name the project's own directory", dir)
	}
	opened.AcceptEdits(p.AcceptEdits)
	return opened, nil
}
