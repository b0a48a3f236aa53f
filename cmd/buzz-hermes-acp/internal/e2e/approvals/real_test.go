//go:build e2e

package approvals

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// A real Hermes's timeout runs on the real clock, so a slow answer has to be timed against it.
const (
	// shortTimeout is Hermes's in the cases with a slow answer, which is given after answerAfter and takes slowness.
	shortTimeout = 8 * time.Second
	answerAfter  = 4700 * time.Millisecond
	slowness     = 3500 * time.Millisecond
)

// onReal runs cases one after another on a real Hermes.
func onReal(t *testing.T, opts hermestest.RealOptions, cases map[string]func(removalEnv)) {
	opts.Script = removals
	hermes := testenv.StartRealHermes(t, opts)
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			env := testenv.New(t, testenv.Options{})
			env.UseRealHermes(hermes)
			test(removalEnv{Env: env, directory: func() (string, func() bool) {
				dir := filepath.Join(hermes.WorkDir(), newName())
				check.NoError(t, os.Mkdir(dir, 0o700))
				return filepath.Base(dir), func() bool {
					_, err := os.Stat(dir)
					return os.IsNotExist(err)
				}
			}})
		})
	}
}

func TestRealHermesKeepsARequestOverOurRestart(t *testing.T) {
	cases := map[string]func(removalEnv){"made while we are down": raisedWhileDown, "nobody answers": nobodyAnswers}
	for name, start := range modes {
		cases[name] = func(env removalEnv) { waitsOverRestart(env, start) }
	}
	onReal(t, hermestest.RealOptions{}, cases)
}

func TestRealHermesIsNotMisledByASlowAnswer(t *testing.T) {
	hold := func() { time.Sleep(slowness) }
	onReal(t, hermestest.RealOptions{ApprovalTimeout: shortTimeout}, map[string]func(removalEnv){
		"a yes that arrives just after the timeout": func(env removalEnv) { slowYes(env, answerAfter, hold) },
		"a yes that leaves just before the timeout": func(env removalEnv) { slowYes(env, 6400*time.Millisecond, hold) },
		"a yes to a Hermes whose timeout is not known": func(env removalEnv) {
			env.remote = true
			slowYes(env, answerAfter, hold)
		},
		"a no": func(env removalEnv) { slowNo(env, answerAfter+time.Second, hold) },
	})
}

func TestRealHermesJudgeIsReported(t *testing.T) {
	onReal(t, hermestest.RealOptions{SmartApproval: true}, map[string]func(removalEnv){"in Buzz and chat": judged})
}
