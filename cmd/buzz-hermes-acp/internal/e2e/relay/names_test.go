package relay

import (
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestNamesEndWhereAScriptWithoutSpacesGoesOnBothWays(t *testing.T) {
	env := newEnvWith(t, testenv.Options{Hermes: hermestest.Options{Script: testenv.Says("好的，＠小明你好。**@Ann Lee**님도")}})
	ming, ann := env.Channel.AddPerson("小明").Public(), env.Channel.AddPerson("Ann Lee").Public()
	env.StartRelayMode()
	for _, text := range []string{"请@Hermes看一下", "＠Hermesさん、お願い", "**@hermes**님"} {
		answer := env.Posts.AwaitAnswer(env.Channel.Say(env.Owner, "", text))
		check.Equal(t, "notified", []bool{answer.Tags.Has("p", string(ming)), answer.Tags.Has("p", string(ann))}, []bool{true, true})
	}
	wantIgnored(env, env.Channel.Say(env.Owner, "", "请@Hermesbot看，或写信给张三@hermes.com"), unmentioned)
	reply := env.Posts.AwaitAnswer(env.Channel.Say(env.Owner, "", "**＠Hermes**，/help"))
	check.Contains(t, reply.Content, "/stop")
	env.Model.WantRuns(3)
}
