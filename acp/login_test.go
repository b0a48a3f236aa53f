package acp_test

import (
	"errors"
	"sync/atomic"
	"testing"

	"buzz-hermes-acp/acp"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestLoginIsNeededOnlyWithNoKeyAndNoAnswer(t *testing.T) {
	const hello = `{"protocolVersion":1,"clientCapabilities":{"auth":{"terminal":true}}}`
	hermes, backend := startHermes(t, hermestest.Options{})
	opts := newOptions(t, backend, t.TempDir())
	opts.MissingKey = true
	p := connect(t, opts)
	check.Equal(t, "terminal method", p.call("initialize", hello).Get(`authMethods.#(type=="terminal").args`).Raw, `["init"]`)
	p.call("authenticate", `{"methodId":"settings"}`)
	p.open("")

	hermes.Close()
	opts = newOptions(t, backend, t.TempDir())
	opts.MissingKey, opts.Remote = true, true
	p = connect(t, opts)
	check.Equal(t, "methods for a remote client", p.call("initialize", hello).Get("authMethods.#.id").Raw, `["settings"]`)
	_, err := p.NewSession(p.ctx, "")
	wantRPCError(t, err, -32000, "buzz-hermes-acp init")
	wantRPCError(t, p.Call(p.ctx, "authenticate", object{"methodId": "settings"}, nil), -32000, "BUZZ_HERMES_API_KEY")
}

// savedSettings gives opts a Reload that returns what was last stored, once.
func savedSettings(opts *acp.Options) *atomic.Pointer[acp.Options] {
	var saved atomic.Pointer[acp.Options]
	opts.Reload = func() (*acp.Options, error) { return saved.Swap(nil), nil }
	return &saved
}

func TestLoginTakesEffectWithoutARestart(t *testing.T) {
	server, backend := startHermes(t, hermestest.Options{})
	opts := newOptions(t, hermes.New(hermes.Options{URL: server.URL()}), t.TempDir())
	opts.MissingKey = true
	saved := savedSettings(&opts)
	p := connect(t, opts)
	defer p.Close() // before the later settings' state is closed
	_, err := p.NewSession(p.ctx, "")
	wantRPCError(t, err, -32000, "init")

	saved.Store(new(newOptions(t, backend, t.TempDir())))
	id := p.open("")
	p.say(id, "ping")
	check.Equal(t, "answer", p.Text(id), "pong")
}

func TestSessionThatNeededALoginGoesOnWithTheNewKey(t *testing.T) {
	server, backend := startHermes(t, hermestest.Options{})
	dir := t.TempDir()
	opts := newOptions(t, hermes.New(hermes.Options{URL: server.URL(), Key: "an-old-key"}), dir)
	saved := savedSettings(&opts)
	p := connect(t, opts)
	defer p.Close() // before the later settings' state is closed
	id := p.open("Be brief.")
	_, err := p.Prompt(p.ctx, id, "ping")
	wantRPCError(t, err, -32000, "refused the key")

	saved.Store(new(newOptions(t, backend, dir)))
	p.call("authenticate", `{"methodId":"settings"}`)
	p.say(id, "ping")
	check.Contains(t, server.Runs()[0].Instructions, "Be brief.")
}

func TestOpenSessionStaysWithItsServer(t *testing.T) {
	first, backend := startHermes(t, hermestest.Options{})
	second, other := startHermes(t, hermestest.Options{})
	opts := newOptions(t, backend, t.TempDir())
	saved := savedSettings(&opts)
	p, id := connectEditor(t, opts)
	defer p.Close() // before the later settings' state is closed
	p.say(id, "one")

	next := newOptions(t, other, t.TempDir())
	next.Reload = func() (*acp.Options, error) { return nil, errors.New("line 1 is broken") }
	saved.Store(&next)
	p.say(p.open(""), "elsewhere")
	p.say(p.open(""), "elsewhere, despite a broken file")
	p.say(id, "two")
	check.Equal(t, "runs", []int{len(first.Runs()), len(second.Runs())}, []int{2, 2})
}
