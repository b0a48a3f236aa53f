package faults

import (
	"testing"
	"time"

	"buzz-hermes-acp/runtime/buzz/activity/activitytest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func TestNothingIsLostOrDoubledInRelayMode(t *testing.T) {
	t.Parallel()
	mentions, kills := size()
	eachGeneration(t, func(s *scenario) {
		process := s.env.StartRelayMode()
		for s.needsMentions(mentions) {
			s.mentionAndCut()
			s.random.sleepUpTo(120 * time.Millisecond)
			// Without this, most kills would hit a process that is still connecting. A frozen socket may keep the backlog for a minute.
			s.awaitBacklog(2*len(s.people.channels), time.Second)
			s.awaitBacklog(maxBacklog, drainTimeout)
			if s.random.oneIn(60) {
				s.env.Relay.FreezeSockets()
			}
			s.faults.restartServers(s.faults.kills)
			if s.faults.takeKill(s.people.count() * kills / mentions) {
				process.Kill()
				process = s.env.Start("relay")
			}
		}
		s.stopFaultsAndDrain()
		s.checkOutcomes(kills)
		s.checkActivity()
	})
}

// mentionAndCut sends one mention, with its correction if it is to have one, and now and then breaks a connection.
func (s *scenario) mentionAndCut() {
	if m := s.people.mention(s.people.anyChannel()); m.task == correctTask {
		awaitUpTo(time.Second, func() bool { return s.model.hasRead(m.ID) })
		s.people.correct(m)
	}
	switch s.random.intN(40) {
	case 0:
		s.env.Relay.CutSockets()
	case 1, 2:
		s.env.Hermes.CutStreams()
	}
}

// checkActivity asserts that the owner's frames begin no turn twice, and show nothing of the channel that lacks the owner.
func (s *scenario) checkActivity() {
	env := s.env
	frames := activitytest.Decrypt(env.T, env.Owner, env.Posts.OfKind(nostr.KindActivity))
	check.Lacks(env.T, frames.String(), `"channelId":"`+string(s.people.withoutOwner))
	started := map[string]bool{}
	for _, turn := range frames.Unpack().Where("kind", "turn_started").Values("turnId") {
		if started[turn] {
			env.T.Errorf("the activity view has the start of %s twice", turn)
		}
		started[turn] = true
	}
	env.T.Logf("%d activity frames, with the starts of %d turns", len(frames), len(started))
	wantSome(env.T, "turns in the activity view", len(started))
}
