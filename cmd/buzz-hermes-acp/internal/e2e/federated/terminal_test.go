//go:build linux || darwin

package federated_test

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/federated/federatedtest"
)

func TestLoginAtATerminalForgivesSlips(t *testing.T) {
	c := newCommunity(t, federatedtest.Config{}, testenv.Options{})
	adapter := c.Vars[adapterVariable]
	delete(c.Vars, adapterVariable)
	c.Vars["SSH_CONNECTION"] = "a server" // so no browser opens
	console := testenv.StartConsole(c.Env, c.Command("init", "--login"))
	console.See("identity adapter")
	console.Press("id.example\n", "That will not do", "identity adapter")
	console.Press(adapter+"\n", "paste it here")
	page := console.Screen.Await(t, `http://\S+/v1/login/start\S+`)[0]
	console.Press(page+"\n", "That will not do")
	console.Press(lastAddress(page)+"\n", "enrolled until")
	check.Equal(t, "exit code", console.Wait(), 0)
	c.MustRun("", "send", "--channel", "ops", "hello")
}
