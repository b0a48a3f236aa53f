package app

import (
	"context"
	"errors"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/hermes"
)

const (
	// askTimeout bounds a question for Hermes's version or process, during which a turn or an approval waits.
	askTimeout = time.Second
	// probeTimeout is how long a Hermes has to show that it is up before a turn. After that it counts as unavailable.
	probeTimeout = 5 * time.Second
)

// ServiceCommand sets the agent up with a user and a key of its own.
const ServiceCommand = "sudo " + settings.Program + " init"

// KeyRemedies are the two ways out of an [ExposedKeyError].
const KeyRemedies = "Either run this program as a user of its own, with a key that only that user can read and a Hermes that is not root " +
	"(`" + ServiceCommand + "`), or accept the risk with " + string(settings.SameUser) + "=true (`" + settings.Program + " init --same-user`)"

// ExposedKeyError means that the agent's key is within reach of Hermes's shell.
type ExposedKeyError struct {
	// How is a clause that follows "because".
	How string
}

func (e *ExposedKeyError) Error() string {
	return "the Hermes on this machine can read the agent's key, because " + e.How + ". " + KeyRemedies
}

// KeyExposure returns how a Hermes can read the agent's key or its grant, or "".
func KeyExposure(source settings.Source, local localhermes.Hermes, s settings.Buzz) string {
	return local.Exposure(s.Key, append(source.FilesWithKey(s.Identity), s.Federation.GrantFiles()...))
}

// CheckKey returns an [ExposedKeyError] if a Hermes can read the agent's key, and the owner has not accepted that.
func CheckKey(source settings.Source, local localhermes.Hermes, s settings.Buzz) error {
	if !s.GuardKey {
		return nil
	}
	if how := KeyExposure(source, local, s); how != "" {
		return &ExposedKeyError{how}
	}
	return nil
}

// turnGuard is the check that comes before each turn in Buzz.
type turnGuard struct {
	source  settings.Source
	agent   settings.Buzz
	finder  *localhermes.Finder
	backend *hermes.Backend
}

func (g turnGuard) check() error {
	local := g.finder.Find()
	if local.Place == localhermes.Unseen {
		// A Hermes that came up between this check and the turn would go unchecked.
		ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
		defer cancel()
		if _, err := g.backend.Catalog(ctx); errors.Is(err, runtime.ErrUnavailable) {
			return err
		}
		local = g.finder.Find()
	}
	if err := CheckKey(g.source, local, g.agent); err != nil {
		return runtime.Failf(err, "I take no requests while Hermes can read my key. My owner can run me as a user of my own, or set %s.", settings.SameUser)
	}
	return CheckApprovals(local.Config())
}
