package setup

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/hermesneeds"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime/hermes"
)

// hermesEditor shows what Hermes's files lack, and makes the changes that are agreed to.
type hermesEditor struct {
	app     *app.App
	ui      *dialog.Dialog
	hermes  *hermesProbe
	sharing *sharing
	// forEditors says that --editors was given, so that there may be no channels.
	forEditors bool

	declined bool                   // the changes were not agreed to
	kept     []hermesneeds.Name     // the person's own choices, which are not asked about again
	tools    *hermesneeds.MCPServer // nil unless the files name this program's
}

// prepare changes what Hermes's files lack, after one yes, and makes the file exchange.
func (e *hermesEditor) prepare(ctx context.Context, forService bool) error {
	if e.app.Core.Provider != nil || e.app.Source.Get(settings.ServeURL) != "" && !e.sharing.on { // the init beside serve has done this
		return nil
	}
	gateway := e.hermes.gateway()
	_, profile := hermes.SplitProfile(e.app.Core.HermesURL)
	if gateway != nil && profile != "" {
		gateway = gateway.OfProfile(profile)
	}
	if gateway == nil {
		return e.reportOutOfReach(profile)
	}
	if config := gateway.Config(); config.Err != nil {
		return fmt.Errorf("Hermes cannot read its config.yaml, %s: %w. Correct that, and run init again", config.Path, config.Err) //nolint:staticcheck // a name
	}
	wants := e.wants(ctx)
	var added settings.Values // what is saved only if Hermes is given its side of it
	if isMainAgent(e.app) {
		wants.API = &hermesneeds.APIServer{Answers: !e.hermes.down, URL: e.app.Core.HermesURL, NewKey: rand.Text() + rand.Text(), Host: e.sharing.address}
		var err error
		if wants.Server, added, err = e.toolServer(gateway); err != nil {
			return err
		}
	}
	list := hermesneeds.Check(gateway.Config(), wants)
	p := e.planFor(gateway, list)
	agreed := !slices.Contains(e.kept, hermesneeds.API) && e.agreeOn(p)
	switch {
	case !agreed && !isMet(list, hermesneeds.API) && e.hermes.isUnverified():
		return fmt.Errorf("nothing is saved, since %s cannot work without Hermes's API server", settings.Program)
	case !agreed:
		e.reportRefusal()
		return nil
	}
	if err := e.apply(p); err != nil {
		return err
	}
	if wants.Server != nil && isMet(hermesneeds.Check(gateway.Config(), wants), hermesneeds.Tools) {
		e.tools = wants.Server
		maps.Copy(e.app.Source.Env, added)
	}
	return makeExchange(ctx, e.app, e.ui, gateway, forService)
}

func isMet(list hermesneeds.List, name hermesneeds.Name) bool {
	return !slices.ContainsFunc(list.Unmet(), func(n hermesneeds.Need) bool { return n.Name == name })
}

// wants returns what is wanted of every profile.
func (e *hermesEditor) wants(ctx context.Context) hermesneeds.Wants {
	b, _ := e.app.Source.Buzz(false) // a wrong setting is reported where it is needed
	wants := hermesneeds.Wants{
		ApprovalTimeout: b.ApprovalTimeout, Version: e.hermes.server.Version, Questions: e.hermes.server.Questions,
		InChannels: inBuzz(e.app) || !e.forEditors,
	}
	if !e.hermes.down {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		wants.Toolsets, _ = e.app.Hermes().Inspect().EnabledToolsets(ctx) // without them the usual ones are listed
	}
	return wants
}

// plan is the needs of a list that are to be met in one profile's files.
type plan struct {
	gateway *localhermes.Gateway
	list    hermesneeds.List
	needs   []hermesneeds.Need
}

// planFor leaves out each value that someone has chosen, unless they agree to replace it.
func (e *hermesEditor) planFor(gateway *localhermes.Gateway, list hermesneeds.List) plan {
	p := plan{gateway: gateway, list: list}
	for _, n := range list.Unmet() {
		switch {
		case n.Chosen && slices.Contains(e.kept, n.Name):
		case n.Chosen && !e.offerToReplace(n):
			e.kept = append(e.kept, n.Name)
		default:
			p.needs = append(p.needs, n)
		}
	}
	return p
}

// agreeOn shows the plans, and asks once for all of them. It asks nothing if they are empty.
func (e *hermesEditor) agreeOn(plans ...plan) bool {
	isEmpty := true
	for _, p := range plans {
		if p.needs == nil {
			continue
		}
		isEmpty = false
		e.ui.Printf("\nHermes's files in %s need changes, with these effects:\n\n", terminal.Safe(filepath.Dir(p.gateway.EnvPath())))
		for _, n := range p.needs {
			e.ui.Printf("  - %s\n", n.Why)
		}
		e.ui.Print("\nThese are the changes. Everything else stays as it is, and each file gets a backup.\n\n")
		for _, edit := range p.list.Edits(p.needs...) {
			e.ui.Printf("    %s\n", terminal.Safe(edit.String()))
		}
	}
	return isEmpty || e.ui.Confirm("\nMake these changes?", true)
}

func (e *hermesEditor) offerToReplace(n hermesneeds.Need) bool {
	e.ui.Printf("\nFor %s, Hermes has your own choice: %s.\nThe recommended value is: %s. With that: %s\n", n.Name, terminal.Safe(n.Found), n.Wanted, n.Why)
	if e.ui.Confirm("Replace your choice?", false) {
		return true
	}
	e.ui.Println("Your choice is kept.")
	return false
}

func (e *hermesEditor) reportRefusal() {
	e.declined = true
	e.ui.Printf("Hermes's files are not changed. To make the changes, run `%s --yes`.\n\n", e.app.Source.Command("init"))
}

// apply makes the edits, and notes what follows from them.
func (e *hermesEditor) apply(p plan) error {
	gateway, needs := p.gateway, p.needs
	if needs == nil {
		return nil
	}
	backups, err := gateway.Apply(p.list.Edits(needs...))
	if err != nil {
		return fmt.Errorf("the changes to Hermes's files failed: %w", err)
	}
	e.ui.Println("Hermes's files are changed.")
	if backups != nil {
		e.ui.Printf("Backup: %s.\n", terminal.Safe(strings.Join(backups, " and ")))
	}
	for _, n := range needs {
		e.hermes.mustRestart = e.hermes.mustRestart || n.Restart
		if config := gateway.Config(); n.Name == hermesneeds.API || n.Name == hermesneeds.APIAddress {
			e.app.Source.Env[settings.HermesURL], e.hermes.down = config.APIURL(), true
			useKey(e.app, config.APIKey())
		}
		if n.Name == hermesneeds.ApprovalMode && gateway.Config().Mode() != localhermes.Manual {
			e.ui.Println("An administrator's configuration of Hermes, in /etc/hermes, overrides approvals.mode.")
		}
	}
	return reconfigure(e.app)
}

// reportOutOfReach says who can change the files of a Hermes that this user cannot see.
func (e *hermesEditor) reportOutOfReach(profile string) error {
	switch {
	case e.sharing.on:
		return fmt.Errorf("--serve is for Hermes's own machine, and the files of the Hermes at %s cannot be read from here; "+
			"run it as Hermes's user or with sudo", e.app.Core.HermesURL)
	case profile == "":
		e.ui.Printf("\nHermes's files cannot be seen from here. If you have not yet, run `%s init` on its machine, as its user or with sudo.\n"+
			"That sets up approvals, Markdown, files and tools.\n\n", settings.Program)
	}
	return nil
}
