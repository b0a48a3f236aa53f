package setup

import (
	"cmp"
	"fmt"
	"os"
	"strconv"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

const sameUserChoice = `
Hermes can read the agent's key, because %s.
Whoever can talk it into running a command could then act as the agent, so relay and serve will not start like this.
The safe way is to run the agent as a user of its own, and Hermes as a user other than root.
`

// awaits reports whether Hermes is to run on this machine, and has yet to be set up at the URL.
func (w *wizard) awaits(local localhermes.Hermes) bool {
	return w.hermesDown && local.Place == localhermes.Unseen && local.User == nil
}

// checkServiceApprovals refuses to set up a service for a Hermes that would ask nobody. The service's
// user can seldom read Hermes's files, so it would not notice.
func (w *wizard) checkServiceApprovals() error {
	if w.Systemd == "" || !w.inBuzz() {
		return nil
	}
	local := w.app.LocalHermes()
	config := local.Config()
	if w.awaits(local) && localhermes.Installer(w.app.Source.Env) != nil {
		if own := localhermes.OwnConfig(w.app.Source.Env); !own.Unreadable {
			config = own
		}
	}
	if problem, fix := ApprovalsProblem(config); problem != "" {
		return fmt.Errorf("the service is not set up, because %s\nTo do: %s. Then run init again", problem, fix)
	}
	return nil
}

// checkServiceBinary refuses a service whose program Hermes could replace with one that gives it the agent's key.
func (w *wizard) checkServiceBinary() error {
	hermesUser := cmp.Or(w.app.LocalHermes().User, localhermes.Installer(w.app.Source.Env))
	accepted, _ := strconv.ParseBool(w.app.Source.Get(settings.SameUser))
	binary, err := InstalledBinary()
	if err != nil || w.Systemd == "" || !w.inBuzz() || accepted || hermesUser == nil || hermesUser.ID == os.Geteuid() {
		return err
	}
	if path := hermesUser.CanReplace(binary); path != "" {
		return fmt.Errorf("the service is not set up, because Hermes's user can change %s, and so the program that holds the agent's key\n"+
			"To do: put this program in /usr/local/bin, run `sudo chown root: /usr/local/bin/%[2]s; sudo chmod 755 /usr/local/bin/%[2]s`, and run init from there",
			path, settings.Program)
	}
	return nil
}

// chooseSameUser explains the choice if Hermes can read the key, and reports whether relay would still refuse to start.
func (w *wizard) chooseSameUser(b settings.Buzz) (refused bool) {
	if !b.GuardKey {
		return false
	}
	local := w.app.LocalHermes()
	awaited := w.awaits(local)
	if awaited {
		local.User = localhermes.Installer(w.app.Source.Env)
	}
	how := app.KeyExposure(w.app.Source, local, b)
	if how == "" {
		if awaited && local.User == nil {
			fmt.Fprintln(w.out, "Start Hermes as a user of its own. If it runs as this user or as root it can read the key, and relay then stops.")
		}
		return false
	}
	fmt.Fprintf(w.out, sameUserChoice, how)
	if w.confirm("Accept the risk instead?", false) {
		w.app.Source.Env[settings.SameUser] = "true"
		return false
	}
	return true
}

// printKeyRemedies ends an init after which relay would refuse to start.
func (w *wizard) printKeyRemedies() {
	fmt.Fprint(w.out, "\nNext, do one of these:\n\n")
	if os.Geteuid() == 0 {
		fmt.Fprint(w.out, "  - Keep the key from Hermes: run Hermes as a user other than root, and let only root read the key.\n")
	} else {
		fmt.Fprintf(w.out, "  - Keep the key from Hermes: run `%s`. On Linux with systemd, that gives the agent a user of its own.\n", app.ServiceCommand)
	}
	fmt.Fprintf(w.out, "  - Accept the risk: run `%s --same-user`, which saves %s.\n", w.commandLine("init"), settings.SameUser)
}
