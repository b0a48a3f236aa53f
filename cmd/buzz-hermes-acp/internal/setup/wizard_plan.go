package setup

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/hermesneeds"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime/hermes"
)

// prepareHermes changes what Hermes's files lack, after one yes, and makes the file exchange.
func (w *wizard) prepareHermes(ctx context.Context) error {
	if w.app.Core.Provider != nil || w.app.Source.Get(settings.ServeURL) != "" && !w.Serve { // the init beside serve has done this
		return nil
	}
	gateway := w.gateway()
	_, profile := hermes.SplitProfile(w.app.Core.HermesURL)
	if gateway != nil && profile != "" {
		gateway = gateway.OfProfile(profile)
	}
	if gateway == nil {
		return w.reportOutOfReach(profile)
	}
	if config := gateway.Config(); config.Err != nil {
		return fmt.Errorf("Hermes cannot read its config.yaml, %s: %w. Correct that, and run init again", config.Path, config.Err) //nolint:staticcheck // a name
	}
	wants := w.wants(ctx)
	var added settings.Values // what is saved only if Hermes is given its side of it
	if profile == "" && w.app.Source.Agent == settings.DefaultAgent {
		wants.API = &hermesneeds.APIServer{Answers: !w.hermesDown, URL: w.app.Core.HermesURL, NewKey: rand.Text() + rand.Text(), Host: w.Address}
		var err error
		if wants.Server, added, err = w.toolServer(gateway); err != nil {
			return err
		}
	}
	list := hermesneeds.Check(gateway.Config(), wants)
	p := w.planFor(gateway, list)
	agreed := !slices.Contains(w.kept, hermesneeds.API) && w.agreeOn(p)
	switch {
	case !agreed && !isMet(list, hermesneeds.API) && w.isUnverified():
		return fmt.Errorf("nothing is saved, since %s cannot work without Hermes's API server", settings.Program)
	case !agreed:
		w.reportRefusal()
		return nil
	}
	if err := w.apply(p); err != nil {
		return err
	}
	if wants.Server != nil && isMet(hermesneeds.Check(gateway.Config(), wants), hermesneeds.Tools) {
		w.tools = wants.Server
		maps.Copy(w.app.Source.Env, added)
	}
	return w.makeExchange(ctx, gateway)
}

func isMet(list hermesneeds.List, name hermesneeds.Name) bool {
	return !slices.ContainsFunc(list.Unmet(), func(n hermesneeds.Need) bool { return n.Name == name })
}

// wants returns what is wanted of every profile.
func (w *wizard) wants(ctx context.Context) hermesneeds.Wants {
	b, _ := w.app.Source.Buzz(false) // a wrong setting is reported where it is needed
	wants := hermesneeds.Wants{ApprovalTimeout: b.ApprovalTimeout, Version: w.server.Version, Questions: w.server.Questions}
	if !w.hermesDown {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout)
		defer cancel()
		wants.Toolsets, _ = w.app.Hermes().EnabledToolsets(ctx) // without them the usual ones are listed
	}
	return wants
}

// plan is the needs of a list that are to be met in one profile's files.
type plan struct {
	gateway *localhermes.Gateway
	list    hermesneeds.List
	needs   []hermesneeds.Need
}

// planFor has a value that someone has chosen only if they let go of that.
func (w *wizard) planFor(gateway *localhermes.Gateway, list hermesneeds.List) plan {
	p := plan{gateway: gateway, list: list}
	for _, n := range list.Unmet() {
		if n.Chosen && (slices.Contains(w.kept, n.Name) || !w.letsGo(n)) {
			w.kept = append(w.kept, n.Name)
		} else {
			p.needs = append(p.needs, n)
		}
	}
	return p
}

// agreeOn shows the plans, and asks once for all of them. It asks nothing if they are empty.
func (w *wizard) agreeOn(plans ...plan) bool {
	isEmpty := true
	for _, p := range plans {
		if p.needs == nil {
			continue
		}
		isEmpty = false
		fmt.Fprintf(w.out, "\nHermes's files in %s need changes, with these effects:\n\n", terminal.Safe(filepath.Dir(p.gateway.EnvPath())))
		for _, n := range p.needs {
			fmt.Fprintf(w.out, "  - %s\n", n.Why)
		}
		fmt.Fprint(w.out, "\nThese are the changes. Everything else stays as it is, and each file gets a backup.\n\n")
		for _, edit := range p.list.Edits(p.needs...) {
			fmt.Fprintf(w.out, "    %s\n", terminal.Safe(edit.String()))
		}
	}
	return isEmpty || w.confirm("\nMake these changes?", true)
}

func (w *wizard) letsGo(n hermesneeds.Need) bool {
	fmt.Fprintf(w.out, "\nFor %s, Hermes has your own choice: %s.\nThe recommended value is: %s. With that: %s\n", n.Name, terminal.Safe(n.Found), n.Wanted, n.Why)
	if w.confirm("Replace your choice?", false) {
		return true
	}
	fmt.Fprintln(w.out, "Your choice is kept.")
	return false
}

func (w *wizard) reportRefusal() {
	w.declined = true
	fmt.Fprintf(w.out, "Hermes's files are not changed. To make the changes, run `%s --yes`.\n\n", w.commandLine("init"))
}

// apply makes the edits, and notes what follows from them.
func (w *wizard) apply(p plan) error {
	gateway, needs := p.gateway, p.needs
	if needs == nil {
		return nil
	}
	backups, err := gateway.Apply(p.list.Edits(needs...))
	if err != nil {
		return fmt.Errorf("the changes to Hermes's files failed: %w", err)
	}
	fmt.Fprintln(w.out, "Hermes's files are changed.")
	if backups != nil {
		fmt.Fprintf(w.out, "Backup: %s.\n", terminal.Safe(strings.Join(backups, " and ")))
	}
	for _, n := range needs {
		w.mustRestart = w.mustRestart || n.Restart
		if config := gateway.Config(); n.Name == hermesneeds.API || n.Name == hermesneeds.APIAddress {
			w.app.Source.Env[settings.HermesURL], w.hermesDown = config.APIURL(), true
			w.useKey(config.APIKey())
		}
		if n.Name == hermesneeds.ApprovalMode && gateway.Config().Mode() != localhermes.Manual {
			fmt.Fprintln(w.out, "An administrator's configuration of Hermes, in /etc/hermes, overrides approvals.mode.")
		}
	}
	return w.reconfigure()
}

// reportOutOfReach says who can change the files of a Hermes that this user cannot see.
func (w *wizard) reportOutOfReach(profile string) error {
	switch {
	case w.Serve:
		return fmt.Errorf("--serve is for Hermes's own machine, and the files of the Hermes at %s cannot be read from here; "+
			"run it as Hermes's user or with sudo", w.app.Core.HermesURL)
	case profile == "":
		fmt.Fprintf(w.out, "\nHermes's files cannot be seen from here. If you have not yet, run `%s init` on its machine, as its user or with sudo.\n"+
			"That sets up approvals, Markdown, files and tools.\n\n", settings.Program)
	}
	return nil
}
