//go:build e2e && (linux || darwin)

package chat

import (
	"path/filepath"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestRealHermesInAConversation(t *testing.T) {
	env := on(t, nil)
	env.UseRealHermes(testenv.StartRealHermes(t, hermestest.RealOptions{Script: obey}))
	removal := "rm -rf " + filepath.Dir(env.WriteFile("build/old/file", ""))
	s := startOn(env, env.Command("chat"), 200)
	s.ends("you>")
	s.turn("run seq 101 120\r", "· terminal: seq 101 120", "    101\n    102\n    103\n    104\n    … 16 more lines")
	s.Press("run " + removal + "\r")
	s.answer(removal, "y\r")
	s.turn("", question, "finished")
	check.Equal(t, "what is left", env.ListDir("build"), nil)
	s.Press("run sleep 600\r")
	s.shows("· terminal: sleep 600")
	s.Press("/stop\r")
	s.shows("[stopped]")
	s.turn("東京\r", "heard <東京>")
}
