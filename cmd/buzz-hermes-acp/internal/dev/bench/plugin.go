package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	smallBurst, missedMentions = 12, 3
	// answerTimeout is how long an answer is waited for. A job first waits for Hermes's scheduler, which looks once a minute.
	answerTimeout, jobTimeout = 30 * time.Second, 90 * time.Second
)

// pluginConfig is what the plugin's manual advises for those who want to see the progress of long work.
const pluginConfig = "display: {platforms: {buzz: {interim_assistant_messages: false, tool_progress: all}}}"

// contest is Hermes's own Buzz plugin and our relay command, on one Hermes and one real relay.
type contest struct {
	*testenv.Program
	hermes       *hermestest.Real
	model        *ticketModel
	ours, plugin *side
	process      *testenv.Process
}

func againstPlugin(b *testenv.Program) {
	const figure = "Against Hermes's Buzz plugin"
	url, cli := realRelayURL(), buzzCLI()
	if url == "" || cli == "" {
		notMeasured(figure, "it needs "+realRelayNeeds)
		return
	}
	model := &ticketModel{rounds: map[ticket][]round{}}
	c := &contest{Program: b, model: model, ours: newSide(b, url, model), plugin: newSide(b, url, model)}
	c.hermes = testenv.StartRealHermes(b, hermestest.RealOptions{Script: model.script, ExtraConfig: pluginConfig, Variables: []string{
		"BUZZ_RELAY_URL=http" + strings.TrimPrefix(url, "ws"), "BUZZ_PRIVATE_KEY=" + c.plugin.env.Agent.Nsec(), "BUZZ_CLI_PATH=" + cli,
		"BUZZ_CHANNELS=" + string(c.plugin.channel), "BUZZ_HOME_CHANNEL=" + string(c.plugin.channel), "BUZZ_ALLOWED_USERS=" + c.plugin.keyList(),
		"BUZZ_TRANSPORT=websocket", // its default would poll, slowly and unnoticed, if the socket failed
	}})
	if state := c.pluginState(); state != "connected" {
		notMeasured(figure, "in the Hermes of `HERMES_BIN`, the plugin is "+cmp.Or(state, "missing"))
		return
	}
	env := c.ours.env
	env.UseRealHermes(c.hermes)
	env.Vars["BUZZ_ACP_RESPOND_TO"], env.Vars["BUZZ_ACP_RESPOND_TO_ALLOWLIST"] = "allowlist", c.ours.keyList()
	c.process = env.StartRelayMode()
	c.oneMention()
	c.firstSign()
	c.reminder()
	c.bursts()
	c.downtime()
	c.kills()
}

// pluginState waits until the gateway has started its platforms, and returns what it says of the plugin.
func (c *contest) pluginState() string {
	var state gjson.Result
	check.Eventually(c, "the gateway's state", func() bool {
		text, _ := os.ReadFile(filepath.Join(c.hermes.Home(), "gateway_state.json"))
		state = gjson.ParseBytes(text)
		return int(state.Get("pid").Int()) == c.hermes.PID() && state.Get("gateway_state").Str == "running"
	})
	return state.Get("platforms.buzz.state").Str
}

func (c *contest) sides() []*side { return []*side{c.ours, c.plugin} }

// askBoth has each side's owner send some mentions.
func (c *contest) askBoth(what task, count int) map[*side][]mention {
	asked := map[*side][]mention{}
	for _, s := range c.sides() {
		asked[s] = s.ask(what, slices.Repeat(s.people[:1], count)...)
	}
	return asked
}

func (c *contest) oneMention() {
	costs := singleAnswers(2*settleTime, c.ours, c.plugin)
	ours, plugin := costs[0].seconds, costs[1].seconds
	row("Mention to answer, with a model that takes 1 s, against the plugin", fmt.Sprintf("%.2f s", ours), fmt.Sprintf("%.2f s", plugin),
		fmt.Sprintf("%+.0f ms", 1000*(ours-plugin)), "no later", yes(ours <= plugin))
	row("The part of it before the model is asked", fmt.Sprintf("%.0f ms", costs[0].beforeModel), fmt.Sprintf("%.0f ms", costs[1].beforeModel), "", "", "")
	var bare []float64
	for range 9 {
		bare = append(bare, c.bareTurns(1))
	}
	row("The same turn from a bare client of Hermes's API, with no relay", "", fmt.Sprintf("%.2f s", median(bare)), "", "", "")
	compare("Sent to the model for that answer", "KB", costs[0].kilobytes, costs[1].kilobytes, 0)
}

// bareTurns returns the seconds that Hermes's API needs for some turns at once, whoever asks for them.
func (c *contest) bareTurns(count int) float64 {
	defer time.Sleep(2 * settleTime)
	t := string(c.model.issue(answerTask))
	return floorBurst(c.hermes, t, t, count) / 1000
}

func (c *contest) firstSign() {
	var cells []string
	for _, s := range c.sides() {
		m := s.ask(workTask, s.people[0])[0]
		s.answer(m, answerTimeout)
		first := func(matches func(nostr.Event) bool) string {
			if found := s.since(m.at, matches); len(found) > 0 {
				return fmt.Sprintf("after %.1f s", found[0].at.Sub(m.at).Seconds())
			}
			return "not before the answer"
		}
		isReaction := func(e nostr.Event) bool { return e.Kind == nostr.KindReaction }
		isProgress := func(e nostr.Event) bool { return !isReaction(e) && !strings.Contains(e.Content, m.ticket.receipt()) }
		cells = append(cells, "a reaction "+first(isReaction)+"; words "+first(isProgress))
	}
	row("What shows during a command of 8 s, against the plugin", cells[0], cells[1], "", "", "")
}

func (c *contest) reminder() {
	asked := c.askBoth(remindTask, 1)
	var delays []float64
	for _, s := range c.sides() {
		job := mention{asked[s][0].ticket.job(), asked[s][0].at}
		posted := job.at.Add(s.answer(job, jobTimeout))
		delays = append(delays, (posted.Sub(c.model.roundsOf(job.ticket)[0].began) - modelDelay).Seconds())
	}
	row("A reminder's last word to its post, against the plugin", fmt.Sprintf("%.1f s", delays[0]), fmt.Sprintf("%.1f s", delays[1]), "", "5 s", yes(delays[0] <= 5))
}

// bursts has a row for each number of askers, because the plugin gives each person of a channel one conversation, which a new message interrupts.
func (c *contest) bursts() {
	for _, askers := range []int{smallBurst, 1} {
		var cells []string
		var counts []int
		for _, s := range c.sides() {
			start := time.Now()
			took := s.await(answerTimeout, s.ask(answerTask, slices.Repeat(s.people[:askers], smallBurst/askers)...)...)
			cells = append(cells, fmt.Sprintf("%d answered, the last after %.1f s", len(took), slices.Max(append(took, 0)).Seconds()))
			counts = append(counts, len(took))
			if s == c.ours && len(took) < smallBurst {
				c.Errorf("an answer is missing; the agent said %v", s.since(start, isPost))
			}
			time.Sleep(time.Second)
		}
		from := map[int]string{smallBurst: "as many people", 1: "one person"}[askers]
		row(fmt.Sprintf("%d mentions at once from %s, against the plugin", smallBurst, from), cells[0], cells[1], "", "all", yes(counts[0] == smallBurst))
	}
	row(fmt.Sprintf("%d turns at once from bare clients of Hermes's API", smallBurst), "", fmt.Sprintf("%.1f s", c.bareTurns(smallBurst)), "", "", "")
}

func (c *contest) downtime() {
	c.process.Stop()
	c.hermes.Terminate()
	check.Eventually(c, "Hermes to stop", func() bool { _, err := os.Stat(fmt.Sprint("/proc/", c.hermes.PID())); return err != nil })
	asked := c.askBoth(answerTask, missedMentions)
	c.restartHermes()
	c.process = c.ours.env.StartRelayMode()
	ours, plugin := len(c.ours.await(answerTimeout, asked[c.ours]...)), len(c.plugin.await(answerTimeout, asked[c.plugin]...))
	row(fmt.Sprintf("%d mentions while all is stopped, against the plugin", missedMentions), fmt.Sprint(ours, " answered"), fmt.Sprint(plugin, " answered"),
		"", "all", yes(ours == missedMentions))
}

func (c *contest) restartHermes() {
	mustSucceed(c.hermes.StartAgain())
	check.Equal(c, "the plugin after a restart", c.pluginState(), "connected")
}

// kills ends a process while the model thinks. The plugin has no process but Hermes's.
func (c *contest) kills() {
	thinking := func(m mention) {
		check.Eventually(c, "the model to be asked", func() bool { return len(c.model.roundsOf(m.ticket)) > 0 })
	}
	m := c.ours.ask(thinkTask, c.ours.people[0])[0]
	thinking(m)
	c.process.Kill()
	c.process = c.ours.env.StartRelayMode()
	row("Our process is killed in mid-turn", c.fate(c.ours, m), "it has none", "", "", "")

	asked := c.askBoth(thinkTask, 1)
	ours, plugin := asked[c.ours][0], asked[c.plugin][0]
	thinking(ours)
	thinking(plugin)
	c.hermes.Kill()
	c.restartHermes()
	row("Hermes is killed in mid-turn, against the plugin", c.fate(c.ours, ours), c.fate(c.plugin, plugin), "", "", "")
}

// fate says what became of a mention, and how often the model was asked about it.
func (c *contest) fate(s *side, m mention) string {
	outcome := "answered"
	if len(s.await(answerTimeout, m)) == 0 {
		outcome = "nothing was said"
		if posts := s.since(m.at, isPost); len(posts) > 0 {
			outcome = fmt.Sprintf("told %q", textutil.OneLine(posts[len(posts)-1].Content, 60))
		}
	}
	return fmt.Sprintf("%s; model calls: %d", outcome, len(c.model.roundsOf(m.ticket)))
}
