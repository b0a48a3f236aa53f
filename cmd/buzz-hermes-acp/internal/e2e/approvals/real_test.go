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
	onReal(t, hermestest.RealOptions{ApprovalTimeout: shortTimeout}, map[string]func(removalEnv){
		"a yes that arrives just after the timeout": func(env removalEnv) { slowYes(env, answerAfter) },
		"a yes that leaves just before the timeout": func(env removalEnv) { slowYes(env, 6400*time.Millisecond) },
		"a yes to a Hermes whose timeout is not known": func(env removalEnv) {
			env.remote = true
			slowYes(env, answerAfter)
		},
		"a no": slowNo,
	})
}

func TestRealHermesJudgeIsReported(t *testing.T) {
	onReal(t, hermestest.RealOptions{SmartApproval: true}, map[string]func(removalEnv){"in Buzz and chat": judged})
}
