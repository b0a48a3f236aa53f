package settings

import (
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestTheLoginCommandNamesThisAgentsSettings(t *testing.T) {
	s := Source{Installation: Installation{EnvFile: "/srv/my bot/env"}, Agent: "scout"}
	check.Equal(t, "by hand", s.LoginCommand(), "buzz-hermes-acp init --login --env-file '/srv/my bot/env' --agent scout")
	s.Env = Values{"CREDENTIALS_DIRECTORY": "/run/credentials/x"}
	check.Equal(t, "as a service", s.LoginCommand(), "sudo buzz-hermes-acp init --login --agent scout")
}
