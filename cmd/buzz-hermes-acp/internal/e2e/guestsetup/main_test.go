// Package guestsetup tests how the guests' Hermes is made and checked: init --guests, doctor, and the log of relay.
package guestsetup

import (
	"fmt"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
)

const guestURL = "BUZZ_HERMES_GUEST_URL"

func TestMain(m *testing.M) { testenv.Main(m) }

// diagnose returns doctor's finding on the guests, as "STATUS: detail; fix", or "" if it has none.
func diagnose(env *testenv.Env) string {
	env.T.Helper()
	report := testenv.Decode[struct {
		Checks []struct{ Name, Status, Detail, Fix string }
	}](env.T, env.Run("", "doctor", "--json").Stdout)
	for _, c := range report.Checks {
		if c.Name == "guests" {
			return fmt.Sprintf("%s: %s; %s", c.Status, c.Detail, c.Fix)
		}
	}
	return ""
}
