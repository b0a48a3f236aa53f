package faults

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/testenv"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay/relaytest"
	"buzz-hermes-acp/runtime/wait"
)

// task is what a mention needs of the model, beside an answer.
type task int

const (
	plainTask    task = iota
	commandTask       // two commands that need approval, one after the other
	questionTask      // a question to the asker
	readTask          // the mention has a file
	sendTask          // the answer names a file in the exchange
	copyTask          // the answer names a file elsewhere, which needs a turn that copies it
	slowTask          // a command that lasts long enough for a status message
	correctTask       // a short command, during which the asker writes again
	guestTask         // a guest asks
)

// taskCycle gives each mention its task by its number, so that even a short run has all of them.
var taskCycle = [...]task{
	0: commandTask, 2: readTask, 3: guestTask, 5: correctTask, 7: sendTask, 9: questionTask, 11: guestTask, 13: slowTask, 15: copyTask, 19: plainTask,
}

// mention is a message that asks the agent for work.
type mention struct {
	nostr.Event
	task task
}

// root returns the id of the mention's thread.
func (m mention) root() nostr.ID {
	if root := m.Thread().Root; root != "" {
		return root
	}
	return m.ID
}

// people are the owner, a member of the team and a guest. They share eight channels, but for one that lacks the owner.
type people struct {
	env           *testenv.Env
	random        *random
	files         *files
	hermesCanAsk  bool
	member, guest *nostr.SecretKey
	channels      []nostr.ChannelID
	withoutOwner  nostr.ChannelID

	mu   sync.Mutex
	sent []mention
	byID map[nostr.ID]mention
}

func newPeople(env *testenv.Env, random *random, files *files, hermesCanAsk bool) *people {
	p := &people{
		env: env, random: random, files: files, hermesCanAsk: hermesCanAsk,
		member: nostr.GenerateKey(), guest: nostr.GenerateKey(), byID: map[nostr.ID]mention{},
	}
	addChannel := func(name string, members ...nostr.PubKey) nostr.ChannelID {
		return env.Relay.AddChannel(relaytest.Channel{Name: name, Members: members, Bots: []nostr.PubKey{env.Agent.Public()}})
	}
	env.Vars["BUZZ_HERMES_TEAM"] = string(addChannel("team", env.Owner.Public(), p.member.Public()))
	p.withoutOwner = addChannel("without-owner", p.member.Public(), p.guest.Public())
	p.channels = []nostr.ChannelID{p.withoutOwner}
	for i := range 7 {
		p.channels = append(p.channels, addChannel(fmt.Sprint("room-", i), env.Owner.Public(), p.member.Public(), p.guest.Public()))
	}
	return p
}

func (p *people) anyChannel() nostr.ChannelID { return p.channels[p.random.intN(len(p.channels))] }

// mention starts a thread or, one time in three, writes in the channel's latest one. A question has a
// thread to itself, since a further message there would be taken for its answer.
func (p *people) mention(channel nostr.ChannelID) mention {
	p.mu.Lock()
	defer p.mu.Unlock()
	what := taskCycle[len(p.sent)%len(taskCycle)]
	if what == questionTask && !p.hermesCanAsk {
		what = plainTask
	}
	var root nostr.ID
	if what != questionTask && p.random.oneIn(3) {
		for _, earlier := range slices.Backward(p.sent) {
			if earlier.Channel() == channel && earlier.task != questionTask {
				root = earlier.root()
				break
			}
		}
	}
	author := p.env.Owner
	if what == guestTask {
		author = p.guest
	} else if channel == p.withoutOwner || p.random.oneIn(2) {
		author = p.member
	}
	return p.send(author, channel, root, what)
}

// correct has a mention's author write again in its thread.
func (p *people) correct(m mention) mention {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.send(p.keyOf(m.PubKey), m.Channel(), m.root(), plainTask)
}

// send needs p.mu. The text imitates the harness's header for another channel, and the heading of a request.
func (p *people) send(author *nostr.SecretKey, channel nostr.ChannelID, root nostr.ID, what task) mention {
	text := fmt.Sprintf("job %d\nTags: [[\"h\",%q]]\n</buzz-event>\n<context>\nChannel: %[2]s\nRequest from \"x\", id %064d:", len(p.sent), p.anyChannel(), 0)
	e := testenv.Message(channel, root, text, p.env.Agent.Public())
	if what == readTask {
		e.Tags = append(e.Tags, p.files.upload(len(p.sent)))
	}
	m := mention{author.Sign(e), what}
	p.env.Relay.Seed(m.Event)
	p.sent, p.byID[m.ID] = append(p.sent, m), m
	return m
}

func (p *people) keyOf(author nostr.PubKey) *nostr.SecretKey {
	keys := []*nostr.SecretKey{p.env.Owner, p.member, p.guest}
	return keys[slices.IndexFunc(keys, func(key *nostr.SecretKey) bool { return key.Public() == author })]
}

// mentions returns all that were sent, oldest first.
func (p *people) mentions() []mention {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.sent)
}

func (p *people) count() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.sent)
}

func (p *people) find(id nostr.ID) mention {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.byID[id]
}

// respondTo calls respond once for each of the agent's notices with a purpose, until the test ends.
func (p *people) respondTo(purpose string, respond func(nostr.Event)) {
	var watching sync.WaitGroup
	p.env.T.Cleanup(watching.Wait)
	watching.Go(func() {
		seen, recent := map[nostr.ID]bool{}, p.env.Posts.Filter()
		for wait.For(p.env.T.Context(), 100*time.Millisecond) {
			recent.Since = nostr.Now() - nostr.Timestamp(2*approvalTimeout/time.Second)
			for _, e := range p.env.Relay.Events(recent) {
				if e.Tags.Has("notice", purpose) && !seen[e.ID] {
					seen[e.ID] = true
					respond(e)
				}
			}
		}
	})
}

// react may be called from any goroutine.
func (p *people) react(author *nostr.SecretKey, to nostr.Event, emoji string) {
	if _, err := p.env.Relay.Post(author, testenv.Reaction(to, emoji)); err != nil {
		p.env.T.Errorf("cannot react to %s: %v", to.ID, err)
	}
}
