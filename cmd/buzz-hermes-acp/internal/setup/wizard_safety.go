package setup

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

const sameUserChoice = `
Hermes can read the agent's key, because %s.
Whoever can talk it into running a command could then act as the agent, so relay and serve will not start like this.
The safe way is to run the agent as a user of its own, and Hermes as a user other than root.
`

// chooseSameUser explains the choice if Hermes can read the key, and reports whether relay would still refuse to start.
func (w *wizard) chooseSameUser(b settings.Buzz) (refused bool) {
	if !b.GuardKey {
		return false
	}
	local := w.app.LocalHermes()
	awaited := w.hermesDown && local.Place == localhermes.Unseen && local.User == nil
	if awaited {
		local.User = localhermes.Installer(w.app.Source.Env)
	}
	how := w.app.KeyExposure(local, b)
	if how == "" {
		if awaited {
			fmt.Fprintln(w.out, "Start Hermes as a user of its own. If it runs as this user or as root it can read the key, and relay then stops.")
		}
		return false
	}
	fmt.Fprintf(w.out, sameUserChoice, how)
	if w.in != nil && slices.Contains([]string{"y", "yes"}, strings.ToLower(w.answer("Accept the risk instead? [y/N]"))) {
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
		fmt.Fprintf(w.out, "  - Keep the key from Hermes: set the agent up as a user of its own, as `%s` does on Linux.\n", app.ServiceCommand)
	}
	fmt.Fprintf(w.out, "  - Accept the risk: run `%s --same-user`, which saves %s.\n", w.commandLine("init"), settings.SameUser)
}
