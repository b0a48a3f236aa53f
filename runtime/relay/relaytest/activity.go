package relaytest

import (
	"time"

	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// activityWindow is how far from the relay's clock an activity frame may be dated.
const activityWindow = 300 * time.Second

// telemetryQuota applies whatever the relay's other quotas are.
var telemetryQuota = quota{"telemetry", 100, time.Second}

// AgentClient is [Relay.PacedClient] for an agent that proves its owner, without which its frames are refused.
func (r *Relay) AgentClient(agent, owner *nostr.SecretKey) *relay.Client {
	auth, err := owner.Attest(agent.Public(), "")
	if err != nil {
		panic(err) // the two keys are the same
	}
	return r.ClientWith(relay.Options{Key: agent, Auth: &auth})
}

// ingestActivity needs st.mu. It passes a frame of kind 24200 between an agent and its owner. The real
// relay keeps no record of such frames, so one that is sent twice is passed on twice.
func (st *state) ingestActivity(e nostr.Event) ack {
	switch {
	case !st.within(e.CreatedAt, activityWindow):
		return ack{message: "invalid: observer frame timestamp outside ±5 minute freshness window"}
	case len(e.Content) < nostr.MinCiphertext || len(e.Content) > nostr.MaxCiphertext:
		return ack{message: "invalid: observer content must be NIP-44 encrypted"}
	}
	for _, name := range []string{"p", "agent", "frame"} {
		switch count := len(e.Tags.Named(name)); {
		case count == 0:
			return ack{message: "invalid: observer frame missing " + name + " tag"}
		case count > 1:
			return ack{message: "invalid: observer frame has multiple " + name + " tags"}
		case name != "frame" && !nostr.PubKey(e.Tags.Value(name)).Valid():
			return ack{message: "invalid: observer " + name + " tag must be a hex pubkey"}
		}
	}
	recipient, agent := nostr.PubKey(e.Tags.Value("p")), nostr.PubKey(e.Tags.Value("agent"))
	owner, direction := recipient, "telemetry"
	if recipient == agent {
		owner, direction = e.PubKey, "control"
	}
	switch {
	case (e.PubKey == agent) == (recipient == agent):
		return ack{message: "invalid: observer frame must be agent-to-owner telemetry or owner-to-agent control"}
	case e.Tags.Value("frame") != direction:
		return ack{accepted: true} // and nobody gets it
	case st.account(agent).owner != owner:
		return ack{message: "restricted: observer frame is not authorized for this agent owner"}
	case direction == "telemetry" && st.countRequest(telemetryQuota, agent).used > telemetryQuota.limit:
		return ack{message: "rate-limited: observer frame rate exceeded (100/sec per agent)"}
	}
	st.commit(e)
	return ack{accepted: true}
}
