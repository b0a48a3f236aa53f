package requests

import (
	"os"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
)

func TestMentionsAreAnsweredAfterTheStateDirectoryIsRemoved(t *testing.T) {
	inBothModes(t, func(t *testing.T, env *testenv.Env, start func(*testenv.Env) agent) {
		a := start(env)
		running := a.ask("", "hold")
		env.Model.AwaitRuns(1)
		// It is moved first, since the agent may add a file while the directory is being emptied.
		aside := env.Vars["BUZZ_HERMES_STATE_DIR"] + ".old"
		check.NoError(t, os.Rename(env.Vars["BUZZ_HERMES_STATE_DIR"], aside))
		check.NoError(t, os.RemoveAll(aside))
		later := a.ask("", "say afterwards")
		env.Posts.AwaitAnswer(later)
		env.Model.Release()
		env.Posts.AwaitAnswer(running)
		env.Log.Await(t, `state.* removed`)
		env.Model.WantRuns(2)
	})
}
