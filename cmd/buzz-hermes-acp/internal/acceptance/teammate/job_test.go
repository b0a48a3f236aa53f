package teammate

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
)

// mainJob must hold on the fake and on a real Hermes alike, so it looks only at the relay and the model.
var mainJob = map[string]func(*stage){
	"text": func(s *stage) { s.equal("answer", s.exchange(s.Copy(), "", "say pong").Content, "pong") },
	"shell tool": func(s *stage) {
		s.matches(s.exchange(s.Copy(), "", "run echo from-the-shell").Content, `^done: .*"output": ?"from-the-shell"`)
		s.equal("messages", len(s.said()), 1)
	},
	"memory holds the first turn exactly once": func(s *stage) {
		c, root := s.Copy(), s.Ask("", "say noted")
		s.offer(c, root)
		s.exchange(c, root.ID, "second")
		c.Kill()
		s.exchange(s.Copy(), root.ID, "third")
		prompts := s.prompts()
		for _, p := range prompts[len(prompts)-2:] {
			whole := fmt.Sprint(p.History, p.Input)
			s.equal("times the question is there", strings.Count(whole, "say noted"), 1)
			s.equal("times the answer is there", strings.Count(whole, "{assistant noted}"), 1)
		}
	},
	"cancel": func(s *stage) {
		c, e, before := s.Copy(), s.Ask("", "hold"), len(s.prompts())
		p := c.Offer(e)
		s.Eventually("the model", func() bool { return len(s.prompts()) > before })
		s.cancel(c, p)
		s.exchange(c, e.ID, "say next")
		s.equal("said", s.said(), []string{"next"})
	},
	"provider error": func(s *stage) {
		s.offer(s.Copy(), s.Ask("", "fail"))
		s.has(s.notice("failure", 1).Content, "scripted provider failure")
		s.equal("messages", len(s.said()), 1)
	},
	"approval granted": func(s *stage) { decide(s, "✅", `"output": ?"removed"`) },
	"approval denied":  func(s *stage) { decide(s, "❌", `BLOCKED`) },
	"image in": func(s *stage) {
		s.offer(s.Copy(), s.askWith("say seen", s.blob("shot.png", s.picture(64))))
		prompts := s.prompts()
		s.matches(fmt.Sprint(prompts[len(prompts)-1].Images), `^\[data:image/png;base64,\S+\]$`)
	},
	"file out": func(s *stage) {
		dir := s.share(map[string]string{"report.csv": "a,b\n"})
		answer := s.exchange(s.Copy(), "", "say Here it is.\nMEDIA:"+filepath.Join(dir, "report.csv"))
		s.equal("files", s.attached(answer), map[string]string{"report.csv": "a,b\n"})
	},
	"image out": func(s *stage) {
		dir := s.share(map[string]string{"plot.png": string(s.picture(8))})
		answer := s.exchange(s.Copy(), "", "say Here it is.\nMEDIA:"+filepath.Join(dir, "plot.png"))
		s.has(s.attached(answer)["plot.png"], "IDAT")
	},
}

func decide(s *stage, emoji, result string) {
	doomed := filepath.Join(s.Dir, "doomed")
	s.Must(os.Mkdir(doomed, 0o700))
	e := s.Ask("", "run rm -r "+doomed+" && echo removed")
	p := s.Copy().Offer(e)
	request := s.notice("approval", 1)
	s.has(request.Content, doomed)
	s.Post(s.Owner, reaction(request, emoji))
	s.ends(p, "end_turn")
	s.matches(s.answer(e).Content, result)
	s.equal("tagged", tagged(request), []nostr.PubKey{s.Owner.Public()})
	if _, err := os.Stat(doomed); s.Hermes == nil { // the fake executes nothing
		s.equal("removed", err != nil, emoji == "✅")
	}
}

func TestMainJob(t *testing.T) {
	t.Parallel()
	for name, job := range mainJob {
		t.Run(name, func(t *testing.T) { onEach(t, func(s *stage, _ hermestest.Generation) { job(s) }) })
	}
}
