package setup

import (
	"context"
	"fmt"
	"os"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/connection"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/transport"
)

const (
	hermesPollInterval = 500 * time.Millisecond
	// turnTimeout allows for a slow model, and for a Hermes that loads most of itself during its first turn.
	turnTimeout = 3 * time.Minute
	// serviceTimeout is how long a service has to report that it is well.
	serviceTimeout = 30 * time.Second

	restartSteps = "`hermes gateway restart`, or `hermes gateway run` if it is not a service"
	testPrompt   = "This is a test of the connection. Use no tools, and answer with the one word: ready"
)

// awaitHermes asks for the restart that the changes need, waits for it, and then saves Hermes's address and key.
func (w *wizard) awaitHermes(ctx context.Context) error {
	w.mustRestart = w.mustRestart || w.lacksTools()
	if !w.mayAct() || !w.hermesDown && !w.mustRestart {
		return nil
	}
	before := w.hermesPID(ctx)
	fmt.Fprintf(w.out, "\nTo do: start or restart Hermes, as its own user: %s.\n", restartSteps)
	if w.Wait > 0 {
		fmt.Fprintf(w.out, "Waiting for that, for up to %s. Use another terminal, or press Ctrl-C and run init again afterwards.\n", w.Wait)
	}
	for deadline := time.Now().Add(w.Wait); time.Now().Before(deadline); time.Sleep(hermesPollInterval) {
		if w.reachHermes(ctx) == nil && (before == 0 || w.hermesPID(ctx) != before) {
			return w.welcomeHermes(ctx)
		}
	}
	return nil
}

// welcomeHermes goes on with a Hermes that has just started. Only now may it show what else it can do.
func (w *wizard) welcomeHermes(ctx context.Context) error {
	w.hermesDown, w.mustRestart = false, false
	fmt.Fprintf(w.out, "Hermes %s answers at %s.\n", terminal.Safe(w.server.Version), w.app.Core.HermesURL)
	if w.lacksTools() {
		fmt.Fprintln(w.out, "To do: Hermes has not started this program's tools. Install it with its mcp extra, and restart it; "+
			"logs/mcp-stderr.log in its directory may tell more.")
	}
	if !w.declined {
		if err := w.prepareHermes(ctx); err != nil {
			return err
		}
	}
	if w.Guests {
		w.reportGuests(ctx, false)
	}
	return w.save(nil)
}

// lacksTools reports whether a running Hermes is seen not to have started the mcp command that its files name.
func (w *wizard) lacksTools() bool {
	if w.tools == nil || w.tools.Command == "" || w.hermesDown {
		return false
	}
	started, known := w.app.LocalHermes().HasStarted(w.tools.Args())
	return known && !started
}

// hermesPID returns 0 if Hermes does not say.
func (w *wizard) hermesPID(ctx context.Context) int {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	pid, _ := w.app.Hermes().PID(ctx)
	return pid
}

// finish checks a real turn, starts the service and says what comes next, which is next once the program runs.
func (w *wizard) finish(ctx context.Context, next string) error {
	if w.hermesDown && (w.mayAct() || w.isUnverified()) {
		return fmt.Errorf("the set-up is not complete, since Hermes has not answered at %s. Start or restart it (%s), and run init again",
			w.app.Core.HermesURL, restartSteps)
	}
	if err := w.checkTurn(ctx); err != nil {
		return err
	}
	if w.Serve {
		w.printConnection()
	}
	if w.mustRestart && w.mayAct() {
		fmt.Fprintf(w.out, "\nSome of the changes work only once Hermes is restarted: %s.\n", restartSteps)
	}
	switch {
	case next == "":
	case w.Systemd == service.UnitFile && w.mayAct() && service.HasSystemd():
		if err := w.startService(ctx); err != nil {
			return err
		}
		fmt.Fprintf(w.out, "\nThe service is running, and starts with the machine. Its log: journalctl -u %s\nNext: %s.\n", settings.Program, next)
	default:
		if os.Geteuid() == 0 && w.Systemd == "" && w.mayAct() && !service.HasSystemd() {
			fmt.Fprint(w.out, "\nThis machine does not run systemd, so no service is installed. Keep the next command running as you do your other services.\n")
		}
		fmt.Fprintf(w.out, "\nNext: run `%s`, and %s.\n", w.startCommand(), next)
	}
	return nil
}

// checkTurn has Hermes's model answer once, in a session that is then deleted.
func (w *wizard) checkTurn(ctx context.Context) error {
	if !w.mayAct() || w.app.Core.Provider != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, turnTimeout)
	defer cancel()
	if w.app.Source.Agent != settings.DefaultAgent && w.app.Hermes().CheckProfile(ctx) != nil {
		return nil //nolint:nilerr // what is to be done about the profile has been said
	}
	fmt.Fprint(w.out, "\nAsking Hermes for a test answer.\n")
	sessions := w.app.SessionRuntime().Sessions
	session := sessions.New(runtime.SessionOptions{})
	result, err := session.Prompt(ctx, runtime.Input{Text: testPrompt}, runtime.Front{})
	_ = sessions.Delete(ctx, session.ID()) // one that is left does no harm
	if err == nil {
		err = terminal.Unfinished(result)
	}
	if err != nil {
		return fmt.Errorf("the settings are saved, but the test failed: %s\nSee that `hermes chat` works, and run init again", runtime.Explain(err))
	}
	fmt.Fprintf(w.out, "Hermes answered: %.80q\n", result.Answer)
	return nil
}

// startService starts the service and, if that has a listener, waits until it reports that it is well.
func (w *wizard) startService(ctx context.Context) error {
	if err := service.Start(ctx); err != nil {
		return err
	}
	e, _ := w.app.Source.Endpoints() // they have been checked and saved
	ctx, cancel := context.WithTimeout(ctx, serviceTimeout)
	defer cancel()
	for e.Listen != "" && !isHealthy(ctx, OwnURL(e.Listen)) {
		if ctx.Err() != nil {
			return fmt.Errorf("the service was started, but is not working after %s; `journalctl -u %s` tells why", serviceTimeout, settings.Program)
		}
		time.Sleep(hermesPollInterval)
	}
	return nil
}

func isHealthy(ctx context.Context, address string) bool {
	reply, _ := connection.Ask(ctx, transport.NewClient(true), address+"/healthz", "") // the request holds no secret
	return reply == connection.Healthy()
}
