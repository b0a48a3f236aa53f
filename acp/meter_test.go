package acp_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/acp/acptest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

// fills returns each figure that the context meter has been given, as [used,size].
func fills(updates []acptest.Update) (fills []string) {
	for _, u := range updates {
		if u.Kind == "usage_update" {
			fills = append(fills, gjson.GetBytes(u.Raw, "[used,size]").Raw)
		}
	}
	return fills
}

func TestTheMeterShowsOneCallAndNeverASum(t *testing.T) {
	server, _ := startHermes(t, hermestest.Options{Script: recalling})
	m := newMachine(t, server)
	p := m.editor()
	id := p.open("")
	p.say(id, "one")
	p.await("usage_update")
	p.say(id, "tool tool")
	p.say(id, "/new")
	check.NoError(t, p.Close())
	check.Equal(t, "figures", fills(p.Updates()), []string{"[110,64000]", "[0,64000]"})
}

func TestTheMeterIsSilentWithoutTheModelsWindow(t *testing.T) {
	server, _ := startHermes(t, hermestest.Options{})
	unknown, _ := connectEditor(t, newOptions(t, hermes.New(hermes.Options{URL: server.URL(), Key: server.Key()}), t.TempDir()))
	unknown.say(unknown.open(""), "one")
	routed := newMachine(t, server).editor()
	id := routed.open("")
	routed.call("session/set_model", object{"sessionId": id, "modelId": "fast"})
	routed.say(id, "one")
	check.NoError(t, unknown.Close())
	check.NoError(t, routed.Close())
	check.Equal(t, "figures", fills(slices.Concat(unknown.Updates(), routed.Updates())), nil)
}

func TestAnAnswerDoesNotWaitForTheMeter(t *testing.T) {
	server, _ := startHermes(t, hermestest.Options{})
	answered := make(chan struct{})
	server.SetFault(func(r *http.Request) hermestest.Fault {
		if strings.HasPrefix(r.URL.Path, "/api/sessions/") && !strings.HasSuffix(r.URL.Path, "/messages") {
			<-answered
		}
		return hermestest.Fault{}
	})
	p := newMachine(t, server).editor()
	p.say(p.open(""), "one")
	close(answered)
	p.await("usage_update")
}
