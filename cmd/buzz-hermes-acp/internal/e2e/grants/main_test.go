// Package grants tests that one answer covers all commands of a kind, in every front end, and that
// approvers are reached and heard wherever they are. The cases also run on a real Hermes and a real relay.
package grants

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// task finds the last of a test's messages, since earlier ones come along as background.
var task = regexp.MustCompile(`(?s).*\b(sweep|remove|hand off) (dir\w+)`)

// script obeys "sweep DIR" by removing DIR/b1 to DIR/b8, and then DIR/b9 in a command that also does something
// else. "remove DIR" is for DIR/b1 alone, and "hand off DIR" leaves that to a sub-agent.
func script(p hermestest.Prompt) hermestest.Reply {
	found := task.FindStringSubmatch(p.Input)
	switch {
	case found == nil:
	case found[1] == "sweep" && p.Round < 8:
		return hermestest.Shell(removal(found[2], p.Round+1))
	case found[1] == "sweep" && p.Round == 8:
		return hermestest.Shell(removal(found[2], 9) + " && chmod 777 " + found[2])
	case found[1] == "hand off" && p.Round == 0:
		goal := "remove " + found[2] + "\n" + removal(found[2], 1)
		return hermestest.Reply{Calls: []hermestest.Call{{Name: "delegate_task", Args: map[string]any{"goal": goal}}}}
	case found[1] == "remove" && p.Round == 0:
		return hermestest.Shell(removal(found[2], 1))
	}
	return hermestest.Say("over")
}

func removal(dir string, n int) string { return fmt.Sprintf("rm -rf ./%s/b%d", dir, n) }

// removalEnv is an environment with a directory that holds b1 to b9.
type removalEnv struct {
	*testenv.Env
	dir  string
	work string // where a real Hermes runs commands; "" for the fake
}

func newRemovalEnv(t *testing.T, g hermestest.Generation, running *hermestest.Real) removalEnv {
	env := removalEnv{Env: testenv.New(t, testenv.Options{Hermes: hermestest.Options{Generation: g, Script: script}})}
	env.dir = "dir" + string(nostr.GenerateKey().Public())[:8]
	if running != nil {
		env.UseRealHermes(running)
		env.work = running.WorkDir()
		for n := 1; n <= 9; n++ {
			check.NoError(t, os.MkdirAll(filepath.Join(env.work, env.dir, fmt.Sprint("b", n)), 0o700))
		}
	}
	return env
}

// wantRemoved checks that the first count directories are gone, and no others.
func (env removalEnv) wantRemoved(count int) {
	env.T.Helper()
	for n := 1; n <= 9; n++ {
		check.Equal(env.T, fmt.Sprint("b", n, " is removed"), env.isRemoved(n), n <= count)
	}
}

func (env removalEnv) isRemoved(n int) bool {
	if env.work == "" {
		return slices.ContainsFunc(env.Hermes.Executed(), func(command string) bool { return strings.HasPrefix(command, removal(env.dir, n)) })
	}
	_, err := os.Stat(filepath.Join(env.work, env.dir, fmt.Sprint("b", n)))
	return os.IsNotExist(err)
}

// wantCovered checks that a text shows the seven commands after the first.
func (env removalEnv) wantCovered(text string) {
	env.T.Helper()
	for n := 2; n <= 8; n++ {
		check.Contains(env.T, text, "`"+removal(env.dir, n)+"`")
	}
}

func onFakes(t *testing.T, test func(removalEnv)) {
	t.Parallel()
	for _, g := range []hermestest.Generation{hermestest.Classic, hermestest.Durable} {
		t.Run(g.String(), func(t *testing.T) {
			t.Parallel()
			test(newRemovalEnv(t, g, nil))
		})
	}
}
