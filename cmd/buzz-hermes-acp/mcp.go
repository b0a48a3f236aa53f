package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/hermesneeds"
	"buzz-hermes-acp/runtime/transport"
	"buzz-hermes-acp/tools"
	"buzz-hermes-acp/tools/channeltools"
	"buzz-hermes-acp/tools/project"
)

// newMCP returns the command that Hermes starts. It runs as Hermes's user, so it reads no settings and holds no key.
func newMCP() *cobra.Command {
	var buzzURL, projectURL string
	cmd := command("mcp", "Offer Hermes the tools of a relay or serve; Hermes starts this", 0, func([]string) error {
		token := os.Getenv(string(hermesneeds.TokenVariable))
		if token == "" || buzzURL+projectURL == "" {
			return app.Usagef("mcp needs %s, and --buzz or --project; `%s init` puts it into Hermes's config.yaml", hermesneeds.TokenVariable, program)
		}
		var offered []*tools.Tool
		client := transport.NewClient(false)
		if buzzURL != "" {
			offered = tools.Remote{URL: buzzURL, Token: token, HTTP: client}.Forwarding(channeltools.Shown())
		}
		if projectURL != "" {
			offered = append(offered, tools.Remote{URL: projectURL, Token: token, HTTP: client}.Forwarding(project.HubTools(nil))...)
		}
		// Signals are not caught, since an orderly stop would wait for calls that may never be answered.
		return tools.ServeStdio(context.Background(), program, version, offered)
	})
	cmd.Long = cmd.Short + ".\n\nIt is an MCP server on stdio that lists the tools by itself and passes each call on, with the token\nin " +
		string(hermesneeds.TokenVariable) + ". So it does not matter whether Hermes or the agent starts first."
	cmd.Flags().StringVar(&buzzURL, "buzz", "", "the `URL` of the /mcp that has the Buzz tools")
	cmd.Flags().StringVar(&projectURL, "project", "", "the `URL` of the /mcp that has the project's tools")
	return cmd
}
