// Package harness tests the binary under a simulated buzz-acp. Unless a test gives a script, the
// model is testenv.Obey.
package harness

import (
	"sync/atomic"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const classic, modern = hermestest.Classic, hermestest.Modern

// newEnvWith also makes the test parallel.
func newEnvWith(t *testing.T, opts testenv.Options) *testenv.Env {
	t.Parallel()
	opts.Obedient = opts.Hermes.Script == nil
	return testenv.New(t, opts)
}

func newEnv(t *testing.T, g hermestest.Generation) *testenv.Env {
	return newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Generation: g}})
}

func newScriptedEnv(t *testing.T, script hermestest.Script) *testenv.Env {
	return newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Script: script}})
}

func newEnvSaying(t *testing.T, text string) *testenv.Env {
	return newScriptedEnv(t, testenv.Says(text))
}

// onEach runs a test on each generation of Hermes, by default on classic and modern.
func onEach(t *testing.T, test func(*testing.T, *testenv.Env, hermestest.Generation), generations ...hermestest.Generation) {
	t.Parallel()
	if generations == nil {
		generations = []hermestest.Generation{classic, modern}
	}
	for _, g := range generations {
		t.Run(g.String(), func(t *testing.T) { test(t, newEnv(t, g), g) })
	}
}

// inBothLayouts runs a test with the harness's older prompts, which use brackets, and its newer ones, which use tags.
func inBothLayouts(t *testing.T, test func(t *testing.T, env *testenv.Env, tagged bool)) {
	t.Parallel()
	t.Run("brackets", func(t *testing.T) { test(t, newEnv(t, classic), false) })
	t.Run("tags", func(t *testing.T) { test(t, newEnv(t, modern), true) })
}

// taggedKeys returns the keys that an event notifies.
func taggedKeys(e nostr.Event) (keys []nostr.PubKey) {
	for _, tag := range e.Tags.Named("p") {
		keys = append(keys, nostr.PubKey(tag.At(1)))
	}
	return keys
}

// firstTime returns a function that reports true only the first time that it is given true.
func firstTime() func(bool) bool {
	var happened atomic.Bool
	return func(now bool) bool { return now && !happened.Swap(true) }
}
