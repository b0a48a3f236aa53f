// Package setup holds the init command's wizard. Package doctor checks the result with the same parts.
package setup

import (
	"cmp"
	"context"
	"io"
	"maps"
	"os"
	"path/filepath"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/connection"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/relay"
)

// Options are the flags of the init command.
type Options struct {
	HermesURL, HermesKeyFile            string
	Relay, Owner, AuthTag, Name, Invite string
	Persona, Team, Channel              string
	Update                              bool   // a saved agent may be changed
	Systemd                             string // the unit file to write
	MCP, Desktop, Editors, SameUser     bool
	Guests, Serve                       bool
	Yes                                 bool          // every question takes its default
	Connect                             string        // a file with the lines that init printed on Hermes's machine
	Address, AgentAddress               string        // for Serve: this machine's, and that of the agent's
	Wait                                time.Duration // for Hermes to restart, and for the agent to be added to a channel
	Login                               bool
	Piped                               io.Reader // may give the address that ends a login, when nothing is asked
}

// wizard is one run of init, and takes its parts through their steps in order. Each part puts its choices into the
// App's copy of the environment, from where they are read, checked and saved like any other setting.
type wizard struct {
	opts Options
	app  *app.App
	ui   *dialog.Dialog

	hermes    *hermesProbe
	editor    *hermesEditor
	identity  *identityChooser
	guests    *guestMaker
	sharing   *sharing
	installer *serviceInstaller
}

func newWizard(a *app.App, ui *dialog.Dialog, opts Options) *wizard {
	probe := &hermesProbe{app: a, urlGiven: opts.HermesURL != "", keyGiven: opts.HermesKeyFile != ""}
	shared := &sharing{app: a, ui: ui, hermes: probe, on: opts.Serve, address: opts.Address, agentAddress: opts.AgentAddress}
	return &wizard{
		opts: opts, app: a, ui: ui, hermes: probe, sharing: shared,
		editor:    &hermesEditor{app: a, ui: ui, hermes: probe, sharing: shared, forEditors: opts.Editors},
		identity:  &identityChooser{app: a, ui: ui, hermes: probe},
		guests:    &guestMaker{app: a, ui: ui, hermes: probe, wanted: opts.Guests},
		installer: &serviceInstaller{app: a, ui: ui, hermes: probe, file: opts.Systemd},
	}
}

// Init completes the settings, saves them and gets the agent into a channel. It asks for what is
// missing, unless in is nil.
func Init(ctx context.Context, a *app.App, opts Options, in io.Reader, out io.Writer) error {
	if err := load(a); err != nil {
		return err
	}
	if opts.Systemd != "" && filepath.Ext(opts.Systemd) != ".service" {
		return app.Usagef("--systemd takes the unit's file, such as /etc/systemd/system/%s.service", settings.Program)
	}
	for _, address := range []string{opts.Address, opts.AgentAddress} {
		if err := connection.CheckAddress(address); address != "" && err != nil {
			return app.Usagef("%w", err)
		}
		opts.Serve = opts.Serve || address != ""
	}
	return newWizard(a, dialog.New(in, out, opts.Yes), opts).run(ctx)
}

// startingValues settles what a new agent takes over from others, and returns that. It fails if the
// flags would turn a saved agent into another.
func (w *wizard) startingValues(earlier earlierAgent) (settings.Values, error) {
	applyFlags(w.app, w.opts)
	if err := checkChanges(w.app.Source, w.opts); err != nil {
		return nil, err
	}
	values := adopt(w.app, w.ui, earlier, w.opts.SameUser)
	inherited, err := inherit(w.app, w.ui)
	maps.Copy(values, inherited)
	applyFlags(w.app, w.opts) // inheriting drops what equals the default agent's, even if a flag gave it
	keepProfile(w.app.Source)
	return values, err
}

// run goes through the steps. It shows new secrets and writes launchers only after the settings are
// saved, so that neither refers to settings that a failure has lost.
func (w *wizard) run(ctx context.Context) error {
	isNew := len(w.app.Source.Saved) == 0
	// A first run that was stopped while it waited for Hermes has not come to the team.
	asksForTeam := !w.opts.Login && w.app.Source.Saved[settings.HermesURL] == ""
	w.installer.offer(w.opts)
	var earlier earlierAgent
	if w.installer.file != "" && os.Geteuid() == 0 && w.app.EnvFile == "" {
		earlier = sudoersAgent(w.app.Source.Env, w.app.Source.Agent)
	}
	values, err := w.startingValues(earlier)
	if err != nil {
		return err
	}
	finder := hermesFinder{app: w.app, ui: w.ui, hermes: w.hermes, opts: w.opts}
	if err := finder.find(ctx); err != nil {
		return err
	}
	if err := w.chooseUse(isNew); err != nil {
		return err
	}
	var b settings.Buzz
	var keyRefused bool
	if inBuzz(w.app) {
		if b, keyRefused, err = w.identity.choose(); err != nil {
			return err
		}
	}
	if err := w.setUpHermes(ctx, isNew); err != nil {
		return err
	}
	var token string
	printsMCP := w.opts.MCP && w.editor.tools == nil
	if printsMCP {
		token = enableMCP(w.app)
	}
	endpoints, err := w.app.Source.Endpoints()
	if err != nil {
		return err
	}
	if err := w.save(values); err != nil {
		return err
	}
	w.ui.Printf("The settings are saved in %s.\n", w.app.Source.File)
	if printsMCP {
		printMCP(w.app, w.ui, endpoints, token)
	}
	if err := w.awaitHermes(ctx); err != nil {
		return err
	}
	login := signIn{app: w.app, ui: w.ui, wait: w.opts.Wait, piped: w.opts.Piped}
	if err := login.run(ctx, &b, w.opts.Login); err != nil {
		return err
	}
	if err := w.writeLaunchers(b, earlier); err != nil {
		return err
	}
	switch {
	case inBuzz(w.app):
		return w.join(ctx, w.app.Agent(b, false), keyRefused, asksForTeam)
	case w.sharing.on:
		return w.finish(ctx, "go on at the other machine")
	}
	return w.finish(ctx, "")
}

// chooseUse settles whether this is an agent in Buzz, a server for other machines, or for an editor. The service
// that was offered by default is dropped if there is nothing for it to run.
func (w *wizard) chooseUse(isNew bool) error {
	forEditor := w.opts.Editors || w.opts.Desktop
	if !forEditor && !w.sharing.on && (isNew || !hasSecret(w.app, settings.ACPToken)) {
		askSetting(w.app, w.ui, settings.RelayURL, "The Buzz relay's URL, such as wss://buzz.example (leave it empty if no agent is to run on this machine)", func(text string) error {
			_, err := relay.NormalizeURL(text)
			return err
		})
	}
	if err := cmp.Or(checkDistinct(w.app.Source), w.sharing.choose(isNew, forEditor)); err != nil {
		return err
	}
	if w.installer.offered && (!inBuzz(w.app) && !w.sharing.on || !w.ui.Confirm("Run it as a system service, under a user of its own?", true)) {
		w.installer.file = ""
	}
	if !inBuzz(w.app) && (w.opts.Invite != "" || w.installer.file != "" && !w.sharing.on || w.opts.Team != "" || w.opts.Channel != "") {
		return app.Usagef("--channel, --invite, --team and --systemd need a relay; give it with --relay")
	}
	if err := w.installer.checkBinary(); err != nil {
		return err
	}
	if !w.ui.MayAct() { // nothing is going to set the mode
		return w.installer.checkApprovals()
	}
	return nil
}

// setUpHermes does all that is done in Hermes's directory.
func (w *wizard) setUpHermes(ctx context.Context, isNew bool) error {
	profiles := profileMaker{app: w.app, ui: w.ui, hermes: w.hermes}
	// The default agent has a profile only if its URL names one. That comes first, since the changes go into its files.
	if _, name := hermes.SplitProfile(w.app.Core.HermesURL); w.app.Source.Agent == settings.DefaultAgent && w.app.Core.Provider == nil && w.ui.MayAct() {
		if err := profiles.provide(ctx, name); err != nil {
			return err
		}
	}
	if err := w.editor.prepare(ctx, w.installer.file != ""); err != nil {
		return err
	}
	if err := w.installer.checkApprovals(); err != nil {
		return err
	}
	if err := profiles.choose(ctx, w.opts.HermesURL, isNew); err != nil {
		return err
	}
	if err := w.installer.checkApprovals(); err != nil { // the profile has a mode of its own
		return err
	}
	if err := w.editor.giveAgentTools(); err != nil {
		return err
	}
	if isNew && !w.editor.declined {
		w.guests.offer()
	}
	return w.guests.choose(ctx)
}

// save writes the settings, together with values. Hermes's address and key wait until it has answered to them.
func (w *wizard) save(values settings.Values) error {
	all := settings.Values{}
	maps.Copy(all, values)
	maps.Copy(all, w.app.Source.ToSave(w.app.Core.Provider != nil))
	if w.hermes.isUnverified() && w.app.Source.Agent == settings.DefaultAgent {
		for _, name := range []settings.Name{settings.HermesURL, settings.HermesKey, settings.HermesKey + "_FILE"} {
			delete(all, name)
		}
	}
	return settings.Save(w.app.Source.File, all)
}

// writeLaunchers writes or prints the entries with which systemd, Buzz Desktop and editors start this program.
func (w *wizard) writeLaunchers(b settings.Buzz, earlier earlierAgent) error {
	binary, err := InstalledBinary()
	if err == nil && w.installer.file != "" && inBuzz(w.app) && os.Geteuid() == 0 {
		err = moveState(w.app, w.ui, b, earlier, service.StateDir)
	}
	if err == nil && w.installer.file != "" {
		err = w.installer.writeUnit(binary)
	}
	if err == nil && w.opts.Desktop {
		err = writeDesktopHarness(w.app, w.ui, binary)
	}
	if err == nil && (w.opts.Editors || !inBuzz(w.app) && !w.opts.Desktop && !w.sharing.on) {
		printEditorEntries(w.app, w.ui, binary)
	}
	return err
}
