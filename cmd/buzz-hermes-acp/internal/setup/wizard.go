// Package setup holds the init command's wizard. Package doctor checks the result with the same parts.
package setup

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/connection"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/hermesneeds"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/buzz/profile"
	"buzz-hermes-acp/runtime/buzz/rights"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/nostr"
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

// wizard is one run of init. It puts each choice into the App's copy of the environment, from
// where the choice is read, checked and saved like any other setting.
type wizard struct {
	Options
	app *app.App
	in  *bufio.Reader // nil if nothing is asked
	out io.Writer

	server      hermes.Description
	hermesDown  bool
	mustRestart bool                   // Hermes has yet to read a change to its files
	offered     bool                   // the service is the default, and no flag asked for it
	packaged    bool                   // the service has the unit of a package
	declined    bool                   // the changes to Hermes's files were not agreed to
	kept        []hermesneeds.Name     // the person's own choices in those files
	tools       *hermesneeds.MCPServer // nil unless Hermes's files name this program's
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
	w := &wizard{Options: opts, app: a, out: out}
	if in != nil && !opts.Yes {
		w.in = bufio.NewReader(in)
	}
	return w.run(ctx)
}

// load reads the settings of an agent that may not exist yet. Their path is absolute, since other programs are given it.
func load(a *app.App) error {
	name, err := a.AgentName()
	if err != nil {
		return err
	}
	in := a.Installation()
	if in.File(name) == "" {
		return app.Usagef("there is no home directory to save the settings in; name a file with --env-file")
	}
	if in.EnvFile, err = filepath.Abs(in.File(settings.DefaultAgent)); err != nil {
		return err
	}
	a.Source, err = in.Load(name, true)
	return err
}

// applyFlags puts the flags over the environment.
func (w *wizard) applyFlags() {
	fromFlags := settings.Values{
		settings.HermesURL: w.HermesURL, settings.RelayURL: w.Relay, settings.Owner: w.Owner,
		settings.AuthTag: w.AuthTag, settings.Handle: w.Name, settings.Persona: w.Persona,
	}
	for name, value := range fromFlags {
		if value != "" {
			w.app.Source.Env[name] = value
		}
	}
	if auth, ok := findTag(w.app.Source.Env[settings.AuthTag]); ok {
		w.app.Source.Env[settings.AuthTag] = auth.String()
	}
	if file := profile.PictureFile(w.app.Source.Env[settings.Picture]); file != "" {
		w.app.Source.Env[settings.Picture], _ = filepath.Abs(file) // the agent may be started in another directory
	}
	if w.SameUser {
		w.app.Source.Env[settings.SameUser] = "true"
	}
}

// startingValues settles what a new agent takes over from others, and returns that. It fails if the
// flags would turn a saved agent into another.
func (w *wizard) startingValues(earlier earlierAgent) (settings.Values, error) {
	w.applyFlags()
	if err := checkChanges(w.app.Source, w.Options); err != nil {
		return nil, err
	}
	values := w.adopt(earlier)
	inherited, err := w.inherit()
	maps.Copy(values, inherited)
	w.applyFlags() // inheriting drops what equals the default agent's, even if a flag gave it
	keepProfile(w.app.Source)
	return values, err
}

// run goes through the steps. It shows new secrets and writes launchers only after the settings are
// saved, so that neither refers to settings that a failure has lost.
func (w *wizard) run(ctx context.Context) error {
	isNew := len(w.app.Source.Saved) == 0
	// A first run that was stopped while it waited for Hermes has not come to the team.
	asksForTeam := !w.Login && w.app.Source.Saved[settings.HermesURL] == ""
	w.offerService()
	var earlier earlierAgent
	if w.Systemd != "" && os.Geteuid() == 0 && w.app.EnvFile == "" {
		earlier = sudoersAgent(w.app.Source.Env, w.app.Source.Agent)
	}
	values, err := w.startingValues(earlier)
	if err != nil {
		return err
	}
	if err := w.findHermes(ctx); err != nil {
		return err
	}
	if err := w.chooseUse(isNew); err != nil {
		return err
	}
	var b settings.Buzz
	var keyRefused bool
	if w.inBuzz() {
		if b, keyRefused, err = w.chooseIdentity(); err != nil {
			return err
		}
	}
	if err := w.setUpHermes(ctx, isNew); err != nil {
		return err
	}
	token := w.chooseMCP()
	endpoints, err := w.app.Source.Endpoints()
	if err != nil {
		return err
	}
	if err := w.save(values); err != nil {
		return err
	}
	fmt.Fprintf(w.out, "The settings are saved in %s.\n", w.app.Source.File)
	w.printMCP(endpoints, token)
	if err := w.awaitHermes(ctx); err != nil {
		return err
	}
	if err := w.login(ctx, &b); err != nil {
		return err
	}
	if err := w.writeLaunchers(b, earlier); err != nil {
		return err
	}
	switch {
	case w.inBuzz():
		return w.join(ctx, w.app.Agent(b, false), keyRefused, asksForTeam)
	case w.Serve:
		return w.finish(ctx, "go on at the other machine")
	}
	return w.finish(ctx, "")
}

// chooseUse settles whether this is an agent in Buzz, a server for other machines, or for an editor. The service
// that was offered by default is dropped if there is nothing for it to run.
func (w *wizard) chooseUse(isNew bool) error {
	if !w.Editors && !w.Desktop && !w.Serve && (isNew || !w.has(settings.ACPToken)) {
		w.ask(settings.RelayURL, "The Buzz relay's URL, such as wss://buzz.example (leave it empty if no agent is to run on this machine)", func(text string) error {
			_, err := relay.NormalizeURL(text)
			return err
		})
	}
	if err := cmp.Or(checkDistinct(w.app.Source), w.chooseServe(isNew)); err != nil {
		return err
	}
	if w.offered && (!w.inBuzz() && !w.Serve || !w.confirm("Run it as a system service, under a user of its own?", true)) {
		w.Systemd = ""
	}
	if !w.inBuzz() && (w.Invite != "" || w.Systemd != "" && !w.Serve || w.Team != "" || w.Channel != "") {
		return app.Usagef("--channel, --invite, --team and --systemd need a relay; give it with --relay")
	}
	if err := w.checkServiceBinary(); err != nil {
		return err
	}
	if !w.mayAct() { // nothing is going to set the mode
		return w.checkServiceApprovals()
	}
	return nil
}

// setUpHermes does all that is done in Hermes's directory.
func (w *wizard) setUpHermes(ctx context.Context, isNew bool) error {
	if err := w.prepareHermes(ctx); err != nil {
		return err
	}
	if err := w.checkServiceApprovals(); err != nil {
		return err
	}
	if err := w.chooseProfile(ctx, isNew); err != nil {
		return err
	}
	if err := w.giveAgentTools(); err != nil {
		return err
	}
	if isNew && w.inBuzz() && !w.Guests && !w.declined && w.app.Source.Get(settings.GuestURL) == "" && w.gateway() != nil {
		w.Guests = w.confirm(guestsQuestion, false)
	}
	return w.chooseGuests(ctx)
}

// save writes the settings, together with values. Hermes's address and key wait until it has answered to them.
func (w *wizard) save(values settings.Values) error {
	all := settings.Values{}
	maps.Copy(all, values)
	maps.Copy(all, w.app.Source.ToSave(w.app.Core.Provider != nil))
	if w.isUnverified() && w.app.Source.Agent == settings.DefaultAgent {
		for _, name := range []settings.Name{settings.HermesURL, settings.HermesKey, settings.HermesKey + "_FILE"} {
			delete(all, name)
		}
	}
	return settings.Save(w.app.Source.File, all)
}

func (w *wizard) inBuzz() bool { return w.app.Source.Get(settings.RelayURL) != "" }

// mayAct reports whether anyone can agree to a change outside this program's own files.
func (w *wizard) mayAct() bool { return w.in != nil || w.Yes }

// confirm asks for a yes or a no. With --yes it takes the default, which is never a risk. With nobody to ask, the answer is no.
func (w *wizard) confirm(question string, byDefault bool) bool {
	choices := map[bool]string{true: "[Y/n]", false: "[y/N]"}[byDefault]
	for w.in != nil {
		fmt.Fprintf(w.out, "%s %s: ", question, choices)
		line, err := w.in.ReadString('\n')
		switch answer := strings.ToLower(strings.TrimSpace(line)); {
		case answer == "y", answer == "yes":
			return true
		case answer == "n", answer == "no", err != nil:
			return false
		case answer == "":
			return byDefault
		}
	}
	return w.Yes && byDefault
}

// ask fills in a setting that nothing has set, if there is someone to ask. It asks until the answer
// is empty or passes the check, so that one slip does not cost the answers before it.
func (w *wizard) ask(name settings.Name, question string, check func(string) error) {
	for w.in != nil && w.app.Source.Get(name) == "" {
		w.app.Source.Env[name] = w.answer(question)
		if w.app.Source.Get(name) == "" {
			return
		}
		if err := check(w.app.Source.Get(name)); err != nil {
			fmt.Fprintf(w.out, "That will not do: %v.\n", err)
			delete(w.app.Source.Env, name)
		}
	}
}

func (w *wizard) answer(question string) string {
	fmt.Fprintf(w.out, "%s: ", question)
	line, _ := w.in.ReadString('\n') // the end of input is an empty answer
	return strings.TrimSpace(line)
}

// chooseIdentity settles the owner and the key. It returns the agent's settings, and whether relay would refuse that key.
func (w *wizard) chooseIdentity() (b settings.Buzz, keyRefused bool, err error) {
	agent, err := w.chooseKey()
	if err != nil {
		return b, false, err
	}
	// This comes before the owner's tag, which cannot be revoked, and would be wasted on a key that is given up.
	b, _ = w.app.Source.Buzz(false) // its problems are reported below
	if keyRefused = w.chooseSameUser(b); keyRefused && w.mayAct() {
		w.printKeyRemedies()
		return b, true, errors.New("nothing is set up, since Hermes could read the agent's key")
	}
	w.chooseOwner(agent)
	if b, err = w.app.Source.Standalone(true); err != nil {
		if w.app.Source.Get(settings.Owner)+w.app.Source.Get(settings.AuthTag) == "" && b.Rights.Audience == rights.OwnerOnly {
			err = fmt.Errorf("%w\n%s", err, "Run init again with --owner or --auth-tag. The agent keeps its key.")
		}
		return b, keyRefused, err
	}
	if b.Owner != "" {
		fmt.Fprintf(w.out, "Its owner is %s.\n", b.Owner.Npub())
	}
	return b, keyRefused, nil
}

// chooseKey finds the agent's key, or creates one.
func (w *wizard) chooseKey() (nostr.PubKey, error) {
	id, err := w.app.Source.Identity()
	if err != nil {
		return "", err
	}
	// Saving another key would cost the agent its channels, and perhaps the only copy of the old one.
	if saved := w.app.Source.SavedKey(); saved != nil && (id.Key == nil || id.Key.Public() != saved.Public()) {
		return "", fmt.Errorf("%s has another key than the environment; unset one, or use --agent for a second agent", w.app.Source.File)
	}
	if id.Key == nil {
		if w.app.Source.Get(settings.KeyFile) == "" {
			// Named after the settings file, so that two agents never share a key by accident.
			id.File = w.app.Source.File + ".identity.json"
			if filepath.Base(w.app.Source.File) == "env" {
				id.File = filepath.Join(filepath.Dir(w.app.Source.File), "identity.json")
			}
		}
		if id.Key, err = settings.CreateIdentity(id.File); err != nil {
			return "", err
		}
	}
	if w.app.Source.Get(settings.PrivateKey+"_FILE")+w.app.Source.Get(settings.NostrKey+"_FILE") == "" && id.File != "" {
		w.app.Source.Env[settings.KeyFile] = id.File
		fmt.Fprintf(w.out, "The agent's key is in %s; back it up.\n", id.File)
	}
	fmt.Fprintf(w.out, "The agent is %s.\nIn hex, that is %s.\n", id.Key.Public().Npub(), id.Key.Public())
	if w.app.Source.SavedKey() != nil && w.app.Source.Saved[settings.Handle] == "" && w.app.Source.Get(settings.Handle) != "" {
		fmt.Fprintf(w.out, "It was set up before with no name, and gets the name %s. For another agent, use --agent.\n", handleOf(w.app.Source))
	}
	return id.Key.Public(), nil
}

// arguments returns what runs a command with these settings.
func (w *wizard) arguments(command string) []string {
	return w.app.Source.Installation.Arguments(w.app.Source.Agent, command)
}

func (w *wizard) commandLine(command string) string { return settings.ShellLine(w.arguments(command)) }

func (w *wizard) reconfigure() error { return w.app.Configure(slog.LevelError) }
