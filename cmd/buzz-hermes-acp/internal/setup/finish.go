package setup

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup/dialog"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/record"
)

const (
	pollInterval = 500 * time.Millisecond
	// turnTimeout allows for a slow model, and for a Hermes that loads most of itself during its first turn.
	turnTimeout = 3 * time.Minute

	restartSteps = "`hermes gateway restart`, or `hermes gateway run` if it is not a service"
	testPrompt   = "This is a test of the connection. Use no tools, and answer with the one word: ready"
)

// awaitHermes asks for the restart that the changes need, waits for it, and then saves Hermes's address and key.
func (w *wizard) awaitHermes(ctx context.Context) error {
	w.hermes.mustRestart = w.hermes.mustRestart || w.editor.lacksTools()
	if !w.ui.MayAct() || !w.hermes.down && !w.hermes.mustRestart {
		return nil
	}
	before := w.hermes.pid(ctx)
	w.ui.Printf("\nTo do: start or restart Hermes, as its own user: %s.\n", restartSteps)
	if w.opts.Wait > 0 {
		w.ui.Printf("Waiting for that, for up to %s. Use another terminal, or press Ctrl-C and run init again afterwards.\n", w.opts.Wait)
	}
	for deadline := time.Now().Add(w.opts.Wait); time.Now().Before(deadline); time.Sleep(pollInterval) {
		if w.hermes.reach(ctx) != nil {
			before = 0 // in a container, Hermes comes back with the same process id
		} else if now := w.hermes.pid(ctx); before == 0 || now != 0 && now != before { // one that has just gone down gives 0
			return w.welcomeHermes(ctx)
		}
	}
	return nil
}

// welcomeHermes goes on with a Hermes that has just started. Only now may it show what else it can do.
func (w *wizard) welcomeHermes(ctx context.Context) error {
	w.hermes.down, w.hermes.mustRestart = false, false
	w.ui.Printf("Hermes %s answers at %s.\n", terminal.Safe(w.hermes.server.Version), w.app.Core.HermesURL)
	if w.editor.lacksTools() {
		w.ui.Println("To do: Hermes has not started this program's tools. Install it with its mcp extra, and restart it; " +
			"logs/mcp-stderr.log in its directory may tell more.")
	}
	if !w.editor.declined {
		if err := w.editor.prepare(ctx, w.installer.file != ""); err != nil {
			return err
		}
	}
	if w.guests.wanted {
		w.guests.report(ctx)
	}
	return w.save(nil)
}

// finish checks a real turn, starts the service and says what comes next, which is next once the program runs.
func (w *wizard) finish(ctx context.Context, next string) error {
	if w.hermes.down && (w.ui.MayAct() || w.hermes.isUnverified()) {
		return fmt.Errorf("the set-up is not complete, since Hermes has not answered at %s. Start or restart it (%s), and run init again",
			w.app.Core.HermesURL, restartSteps)
	}
	if err := checkTurn(ctx, w.app, w.ui); err != nil {
		return err
	}
	if w.sharing.on {
		w.sharing.printConnection(w.editor.tools)
	}
	if w.hermes.mustRestart && w.ui.MayAct() {
		w.ui.Printf("\nSome of the changes work only once Hermes is restarted: %s.\n", restartSteps)
	}
	if tools := w.editor.tools; tools != nil && tools.Command == "" {
		w.ui.Print("\nTo do: restart Hermes once this program is running. From its container, it looks for the tools only every five minutes.\n")
	}
	switch {
	case next == "":
	case w.installer.file == service.UnitFile && w.ui.MayAct() && service.HasSystemd():
		if err := w.installer.start(ctx); err != nil {
			return err
		}
		w.ui.Printf("\nThe service is running, and starts with the machine. Its log: sudo journalctl -u %s\nNext: %s.\n", settings.Program, next)
	default:
		if os.Geteuid() == 0 && w.installer.file == "" && w.ui.MayAct() && !service.HasSystemd() {
			w.ui.Print("\nThis machine does not run systemd, so no service is installed. Keep the next command running as you do your other services.\n")
		}
		w.ui.Printf("\nNext: run `%s`, and %s.\n", w.installer.startCommand(), next)
	}
	return nil
}

// checkTurn has Hermes's model answer once, in a session that is then deleted.
func checkTurn(ctx context.Context, a *app.App, ui *dialog.Dialog) error {
	if !ui.MayAct() || a.Core.Provider != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	if !isMainAgent(a) && a.Hermes().Inspect().CheckProfile(ctx) != nil {
		return nil //nolint:nilerr // what is to be done about the profile has been said
	}
	ui.Print("\nAsking Hermes for a test answer.\n")
	sessions := a.SessionRuntime().Sessions
	session := sessions.New(runtime.SessionOptions{})
	result, err := session.Prompt(ctx, runtime.Input{Text: testPrompt}, runtime.Front{Name: record.Init})
	_ = sessions.Delete(ctx, session.ID()) // one that is left does no harm
	if err == nil {
		err = terminal.Unfinished(result)
	}
	if err != nil {
		return fmt.Errorf("the settings are saved, but the test failed: %s\nSee that `hermes chat` works, and run init again", runtime.Explain(err))
	}
	ui.Printf("Hermes answered: %.80q\n", result.Answer)
	return nil
}

// join gets the agent onto the relay and into a channel, saying what only a person can do.
func (w *wizard) join(ctx context.Context, agent *app.Agent, keyRefused, asksForTeam bool) error {
	if w.opts.Invite != "" {
		if err := agent.Relay.ClaimInvite(ctx, w.opts.Invite); err != nil {
			return fmt.Errorf("the invite was not claimed: %w", err)
		}
		w.ui.Println("The invite is claimed.")
	}
	j := &joiner{app: w.app, ui: w.ui, agent: agent, wait: w.opts.Wait}
	ready, err := j.awaitChannel(ctx, w.opts.Channel)
	if err != nil {
		return err
	}
	if err := j.chooseTeam(ctx, w.opts.Team, asksForTeam && ready); err != nil {
		return err
	}
	start := w.installer.startCommand()
	if keyRefused {
		w.identity.printKeyRemedies()
		start = w.app.Source.Command("init")
	}
	if !ready && w.opts.Wait > 0 {
		return fmt.Errorf("the agent is still in no channel after %s; once it is, run `%s`", w.opts.Wait, start)
	} else if keyRefused {
		return nil
	}
	if _, fix := ApprovalsProblem(w.app.LocalHermes().Config()); fix != "" {
		w.ui.Printf("\nTo do: %s. Until then the agent takes no requests.\n", fix)
	}
	me, _ := agent.Directory.FetchPerson(ctx, agent.Self()) // without a profile it goes by the settings
	return w.finish(ctx, "mention @"+cmp.Or(me.Name, agent.Settings.Handle, app.DefaultName))
}
