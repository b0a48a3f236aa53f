package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

const completionHelp = `.

SHELL is bash, zsh, fish or powershell. The .deb and the .rpm install the scripts for the first
three. Otherwise, add one line to the shell's start-up file:

  bash        source <(` + program + ` completion bash)
  zsh         source <(` + program + ` completion zsh)
  fish        ` + program + ` completion fish | source
  powershell  ` + program + ` completion powershell | Out-String | Invoke-Expression

Bash needs the bash-completion package. In zsh, put the line after compinit.`

func newCompletion() *cobra.Command {
	var cmd *cobra.Command
	cmd = command("completion SHELL", "Print the script with which a shell completes these commands", 1, func(args []string) error {
		switch root := cmd.Root(); append(args, "")[0] {
		case "bash":
			return root.GenBashCompletionV2(os.Stdout, true)
		case "zsh":
			return root.GenZshCompletion(os.Stdout)
		case "fish":
			return root.GenFishCompletion(os.Stdout, true)
		case "powershell":
			return root.GenPowerShellCompletionWithDesc(os.Stdout)
		}
		return app.Usagef("name a shell: bash, zsh, fish or powershell, as in `%s bash`", cmd.CommandPath())
	})
	cmd.Long, cmd.ValidArgs = cmd.Short+completionHelp, []string{"bash", "zsh", "fish", "powershell"}
	return cmd
}

// offerValues returns the hook that runs before every command. It does something only before the hidden
// one with which a shell asks what may come next.
func offerValues(a *app.App) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		if cmd.Name() != cobra.ShellCompRequestCmd {
			return nil
		}
		root := cmd.Root()
		root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
		var err error
		for _, c := range append([]*cobra.Command{root}, root.Commands()...) {
			if c.Use == c.Name()+" DIR" {
				c.ValidArgsFunction = valuesFor(a, "", "DIR")
			}
			c.LocalFlags().VisitAll(func(flag *pflag.Flag) {
				placeholder, _ := pflag.UnquoteUsage(flag)
				if values := valuesFor(a, flag.Name, placeholder); values != nil {
					err = errors.Join(err, c.RegisterFlagCompletionFunc(flag.Name, values))
				}
			})
		}
		return err
	}
}

// valuesFor returns what to offer for a flag, going by its name or by the word that stands for its value
// in the help. It returns nil if there is nothing to offer.
func valuesFor(a *app.App, flag, placeholder string) cobra.CompletionFunc {
	switch {
	case flag == "agent":
		return func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return savedAgents(a.Installation()), cobra.ShellCompDirectiveNoFileComp
		}
	case flag == "by":
		return cobra.FixedCompletions([]string{"person", "channel"}, cobra.ShellCompDirectiveNoFileComp)
	case placeholder == "FILE", placeholder == "PATH":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	case placeholder == "DIR":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	}
	return nil
}

// savedAgents goes by the names of the settings files, and opens none of them.
func savedAgents(in settings.Installation) (names []string) {
	if _, err := os.Stat(in.File(settings.DefaultAgent)); err == nil {
		names = append(names, settings.DefaultAgent.String())
	}
	for _, name := range in.Named() {
		names = append(names, name.String())
	}
	return names
}
