package acp

import (
	"cmp"
	"context"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"buzz-hermes-acp/acp/update"
	"buzz-hermes-acp/runtime"
)

const (
	agentName         = "buzz-hermes-acp"
	harnessName       = "buzz-acp"
	acpxName          = "acpx"
	codeCompanionName = "CodeCompanion.nvim"
	// appName is what the ACP client inside the Buzz 1.0 app calls itself.
	appName = "buzz"
	// appRefusal is one line, since the app shows it after "… could not start: ".
	appRefusal = "The Buzz app cannot run this agent itself, since it would approve every command unasked and could lose the answers. " +
		"Run `" + agentName + " init` and then `" + agentName + " relay`, which joins your community directly."
)

// dialect holds everything that differs between clients. It is chosen once, from initialize, and
// only the dialect files know what kind of client is connected.
type dialect struct {
	protocol
	role
	// namedHarness is set if the client calls itself buzz-acp. Otherwise a client in the harness's
	// role may be a script that only talks like it.
	namedHarness bool
	// autoApproves is set if the client may grant any permission without asking a person.
	autoApproves bool
	// foldsThoughts is set for an editor, which is known by offering its files. Any other client may be a
	// program that reads the answer, as is acpx, which offers files too.
	foldsThoughts bool
	// cutsTitles is set if the client ends a call's title at its first colon, unless the title is in backticks.
	cutsTitles bool
	// readsMeterAtEnd is set if the client redraws its context meter only when a prompt ends.
	readsMeterAtEnd bool
	// refusal, if it is not empty, is the error that answers every request.
	refusal string
	// The client's declared capabilities.
	showsNotices, showsForms, terminalAuth bool
	readsFiles, writesFiles, hasTerminal   bool
}

// protocol encodes messages for one version of ACP: [v1], [hybrid] or [v2]. A nil update means that
// the version has no such message, and is not sent.
type protocol interface {
	update.Encoding
	initializeResult(agentInfo) any
	// runPrompt runs a prompt, and returns the result of its session/prompt request.
	runPrompt(*prompt) (any, error)
	// state reports what a session is doing.
	state(sessionState) update.Update
	// replayEnd follows the replay of a session's history.
	replayEnd() update.Update
	commands([]sdk.AvailableCommand) update.Update
	permissionParams(permissionParams) any
	option(configOption) configOption
	// hasModes reports whether a session's mode has messages of its own, beside its option.
	hasModes() bool
}

// role is what a client uses the agent for: a person's conversation ([editorRole]), or answering
// Buzz messages ([harnessRole]).
type role interface {
	// restrict returns the options that apply to this client.
	restrict(Options) Options
	// connected is called once, when the client has initialised.
	connected(*Options)
	// checkAuth fails if the client must log in before it opens a session.
	checkAuth(context.Context, *Options) error
	// instructions returns what the model should see of the client's system prompt.
	instructions(systemPrompt string) string
	// storesSessions reports whether sessions are listed, and saved so that they can be resumed.
	storesSessions() bool
	// interactive reports whether a person reads the updates, and so wants tool details, hints and
	// the list of slash commands.
	interactive() bool
	// parsePrompt reads the content of a session/prompt.
	parsePrompt([]sdk.ContentBlock) (promptBody, error)
	// steer adds a message to the prompt that is running in a session.
	steer(context.Context, *session, []sdk.ContentBlock) error
	// activeRun announces the id under which the running prompt can be steered, or with "" that it has ended.
	activeRun(id string) update.Update
	reportUsage(*prompt, runtime.Usage)
}

// defaultDialect is for a client that has not initialised.
func defaultDialect() dialect { return dialect{protocol: v1{}, role: editorRole{}} }

// initializeParams covers both versions, whose keys do not overlap.
type initializeParams struct {
	Version *int `json:"protocolVersion"`

	ClientInfo         struct{ Name string }
	ClientCapabilities struct {
		FS          struct{ ReadTextFile, WriteTextFile bool }
		Terminal    bool
		Auth        struct{ Terminal bool }
		Session     struct{ Notices *empty }
		Elicitation elicitation
	}

	Info         *struct{ Name string }
	Capabilities struct {
		Auth        struct{ Terminal *empty }
		Elicitation elicitation
	}
}

type elicitation struct{ Form *empty }

// chooseDialect needs p.Version. A remote client never gets the harness's role, since that would let
// it post in the agent's name.
func chooseDialect(p initializeParams, remote bool) dialect {
	d, version := defaultDialect(), *p.Version
	if p.ClientInfo.Name == appName || p.Info != nil && p.Info.Name == appName {
		d.autoApproves, d.refusal = true, appRefusal
		return d
	}
	if version >= 2 && p.Info != nil {
		d.protocol, d.namedHarness = v2{}, p.Info.Name == harnessName
		d.showsNotices, d.terminalAuth = true, p.Capabilities.Auth.Terminal != nil
	} else {
		has := p.ClientCapabilities
		d.namedHarness = p.ClientInfo.Name == harnessName
		d.foldsThoughts = has.FS.ReadTextFile && p.ClientInfo.Name != acpxName
		d.cutsTitles = p.ClientInfo.Name == codeCompanionName
		d.readsMeterAtEnd = d.cutsTitles
		d.showsNotices, d.readsFiles, d.terminalAuth = has.Session.Notices != nil, has.FS.ReadTextFile, has.Auth.Terminal
		d.writesFiles, d.hasTerminal = has.FS.WriteTextFile, has.Terminal
		// Only the harness sends version 2 without info. A renamed fork would approve everything too.
		d.autoApproves = version == 2 || version > 2 && d.namedHarness
		if d.autoApproves && !remote {
			d.protocol = hybrid{}
		}
	}
	d.showsForms = p.Capabilities.Elicitation.Form != nil || p.ClientCapabilities.Elicitation.Form != nil
	d.autoApproves = d.autoApproves || d.namedHarness
	if d.autoApproves && !remote {
		d.role = newHarnessRole(d.namedHarness)
	}
	d.terminalAuth = d.terminalAuth && !d.autoApproves && !remote
	return d
}

// agentInfo is what initialize tells a client about us.
type agentInfo struct {
	implementation        sdk.Implementation
	authMethods           []sdk.AuthMethod
	missingKey, startsMCP bool
}

// describeAgent returns the result of initialize.
func (d dialect) describeAgent(opts *Options) any {
	// Some editors authenticate with the first method unprompted, so it is the one that asks nothing.
	methods := []sdk.AuthMethod{{Agent: &sdk.AuthMethodAgent{
		Id: "settings", Name: "Use the saved settings",
		Description: new("Reads BUZZ_HERMES_URL and BUZZ_HERMES_API_KEY from the environment, or from the file that init wrote."),
	}}}
	if d.terminalAuth {
		methods = append(methods, sdk.AuthMethod{Terminal: &sdk.AuthMethodTerminalInline{
			Id: "init", Name: "Set up in a terminal", Args: []string{"init"},
			Description: new("Asks for Hermes's address and key, checks them and saves them."),
		}})
	}
	return d.initializeResult(agentInfo{
		implementation: sdk.Implementation{Name: agentName, Title: new("Hermes"), Version: cmp.Or(opts.Version, "unknown")},
		authMethods:    methods, missingKey: opts.MissingKey, startsMCP: opts.startsMCP(),
	})
}

// checkClient fails for a client that is not served. The app must get this at initialize, since after that
// it may stop with a complaint of its own. The code must not be [codeLoginNeeded], which it takes for a request to sign in.
func (d dialect) checkClient() error {
	if d.refusal != "" {
		return rpcError(codeInvalidRequest, "%s", d.refusal)
	}
	return nil
}

// approvalRefusal returns why the client cannot be asked to approve a command, or "" if it can.
func (d dialect) approvalRefusal() string {
	if d.autoApproves {
		return "it needs approval, and there is nobody here to ask"
	}
	return ""
}

// readFileRefusal returns why the client cannot be asked for a file's text, or "" if it can.
func (d dialect) readFileRefusal() string {
	if !d.readsFiles {
		return "the editor sent only a link, and does not let agents read files"
	}
	return ""
}

// callTitle returns a call's title in the form in which the client shows all of it.
func (d dialect) callTitle(title string) string {
	if !d.cutsTitles || title == "" {
		return title
	}
	return "`" + strings.ReplaceAll(title, "`", "'") + "`"
}

// writeWarning tells the user something that is not part of the answer. A client without notices gets a
// thought, which keeps the answer clean, or a paragraph of the message if a thought would not be seen.
func (d dialect) writeWarning(w *updateWriter, text string) {
	switch {
	case d.showsNotices:
		w.send(update.FromSDK(sdk.SessionUpdate{Notice: &sdk.SessionUpdateNotice{Severity: sdk.NoticeSeverityWarning, Title: text}}))
	case !d.foldsThoughts || !d.interactive():
		w.WriteText(update.ThoughtChunk, text+"\n\n")
	default:
		w.Write(runtime.Notice("**Warning:** " + text))
	}
}

// reportFailure handles the failure of a prompt that holds no Buzz event, and returns what the
// prompt ends with. The harness gets the error as text: the prompt may be its opening message for a
// channel, and an error would also fail the mention that waits behind it.
func (d dialect) reportFailure(p *prompt, res runtime.Result, err error) (runtime.Result, error) {
	if !d.namedHarness {
		return res, err
	}
	p.updates.emit(runtime.Notice(p.session.server.toRPCError(p.request.method, err).Message))
	return runtime.Result{Usage: res.Usage}, nil
}
