package acp

import (
	"cmp"

	sdk "github.com/coder/acp-go-sdk"
)

const (
	agentName   = "buzz-hermes-acp"
	harnessName = "buzz-acp"
)

// client is what the other side said of itself. One that never initialises is a version 1 editor.
type client struct {
	dialect
	// harness says that its prompts may hold Buzz events, which are answered in Buzz.
	harness bool
	// buzzACP says that it is the harness by name, and not perhaps a script that talks like it.
	buzzACP bool
	// unattended says that it may grant any permission without asking a person.
	unattended bool

	notices, readsFiles, terminalAuth bool
}

// initializeParams covers both versions, whose keys do not overlap.
type initializeParams struct {
	Version *int `json:"protocolVersion"`

	ClientInfo         struct{ Name string }
	ClientCapabilities struct {
		FS      struct{ ReadTextFile bool }
		Auth    struct{ Terminal bool }
		Session struct{ Notices *none }
	}

	Info         *struct{ Name string }
	Capabilities struct{ Auth struct{ Terminal *none } }
}

func recognise(p initializeParams, remote bool) client {
	has := p.ClientCapabilities
	c := client{
		dialect: v1{}, buzzACP: p.ClientInfo.Name == harnessName,
		notices: has.Session.Notices != nil, readsFiles: has.FS.ReadTextFile, terminalAuth: has.Auth.Terminal,
	}
	switch version := *p.Version; {
	case version >= 2 && p.Info != nil:
		c = client{dialect: v2{}, buzzACP: p.Info.Name == harnessName, notices: true, terminalAuth: p.Capabilities.Auth.Terminal != nil}
	case version == 2 || version > 2 && c.buzzACP:
		// A renamed fork of the harness would approve everything too.
		if c.unattended = true; !remote {
			c.dialect = hybrid{}
		}
	}
	c.unattended = c.unattended || c.buzzACP
	c.harness = c.unattended && !remote
	c.terminalAuth = c.terminalAuth && !c.unattended && !remote
	return c
}

// initialize chooses the dialect. Asked again, it repeats its first answer.
func (s *server) initialize(_ *request, p initializeParams) (any, error) {
	if p.Version == nil {
		return nil, refuse(codeInvalidParams, "params.protocolVersion is missing.")
	}
	if !s.initialized {
		s.client, s.initialized = recognise(p, s.options().Remote), true
		if s.client.harness && s.options().OnHarness != nil {
			s.options().OnHarness()
		}
	}
	// Some editors authenticate with the first method unprompted, so it is the one that asks nothing.
	logins := []login{{ID: "settings", Name: "Use the saved settings", Description: "Reads BUZZ_HERMES_URL and BUZZ_HERMES_API_KEY from the environment, or from the file that init wrote."}}
	if s.client.terminalAuth {
		logins = append(logins, login{ID: "init", Type: "terminal", Args: []string{"init"}, Name: "Set up in a terminal", Description: "Asks for Hermes's address and key, checks them and saves them."})
	}
	return s.client.greeting(offer{
		agent:  sdk.Implementation{Name: agentName, Title: new("Hermes"), Version: cmp.Or(s.options().Version, "unknown")},
		logins: logins, missingKey: s.options().MissingKey, startsMCP: s.startsMCP(),
	}), nil
}
