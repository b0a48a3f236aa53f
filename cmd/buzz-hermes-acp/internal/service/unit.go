package service

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// credentialsDir spells out %d, which systemd knows only from version 251.
	credentialsDir = "%t/credentials/%n"
	// namedCredential begins each line that hands over a file of a named agent.
	namedCredential = "LoadCredential=agent-"
	allFlag         = " --all"
)

// unitTemplate leaves /proc open, since the service looks there for Hermes and its background processes.
// Netlink tells it which addresses are this machine's.
const unitTemplate = `[Unit]
Description=Hermes Agent in Buzz
Wants=network-online.target
After=network-online.target

[Service]
ExecStart=%s %[6]s --env-file %[5]s/env
User=buzz-hermes
DynamicUser=yes
StateDirectory=%[2]s
StateDirectoryMode=0700
Environment=%s=%%S/%[2]s
%[4]s
Restart=always
RestartSec=5
CapabilityBoundingSet=
LockPersonality=yes
MemoryDenyWriteExecute=yes
PrivateDevices=yes
ProtectControlGroups=yes
ProtectKernelTunables=yes
RestrictAddressFamilies=AF_INET AF_INET6 AF_NETLINK AF_UNIX
RestrictNamespaces=yes
RestrictRealtime=yes
SystemCallArchitectures=native
SystemCallErrorNumber=EPERM
SystemCallFilter=@system-service

[Install]
WantedBy=multi-user.target
`

// UnitFor returns the unit that runs an installation's agents, or its serve command if it has none.
func UnitFor(binary string, in settings.Installation) (string, error) {
	var lines []string
	command, agents := "relay", in.InBuzz()
	if len(agents) == 0 {
		command, agents = "serve", []settings.AgentName{settings.DefaultAgent}
	}
	for _, agent := range agents {
		more, err := AgentLines(in, agent)
		if err != nil {
			return "", err
		}
		lines = append(lines, slices.DeleteFunc(more, func(line string) bool { return slices.Contains(lines, line) })...)
		if agent != settings.DefaultAgent {
			command = "relay" + allFlag
		}
	}
	return fillUnit(binary, command, lines)
}

// fillUnit returns the text of a unit, given its command and the lines for its agents' files.
func fillUnit(binary, command string, lines []string) (string, error) {
	if strings.ContainsFunc(binary+strings.Join(lines, ""), unicode.IsControl) {
		return "", errors.New("a path with a control character cannot be written to a systemd unit")
	}
	return fmt.Sprintf(unitTemplate, strconv.Quote(unitText(binary)), settings.Program, settings.StateDir, strings.Join(lines, "\n"), credentialsDir, command), nil
}

// AgentLines returns the lines of a unit that give the service one agent's files.
func AgentLines(in settings.Installation, agent settings.AgentName) ([]string, error) {
	s, err := in.Load(agent, false)
	if err != nil {
		return nil, err
	}
	s.Env = nil
	id, _ := s.Identity() // the service reports a key that cannot be read
	inService := settings.Installation{EnvFile: "env"}
	lines := []string{fmt.Sprintf("LoadCredential=%s:%s", inService.File(agent), unitText(s.File))}
	for _, v := range settings.Variables() {
		name := v.Name
		if v.Secret {
			name += "_FILE"
		}
		path := s.Saved[name]
		if inUse := v.Secret || name == settings.KeyFile && path == id.File; path == "" || !inUse {
			continue
		}
		lines = append(lines, fmt.Sprintf("LoadCredential=%s:%s", settings.CredentialID(agent, name), unitText(path)))
		if agent == settings.DefaultAgent { // the environment cannot say that for any other, which finds the file by its name
			lines = append(lines, fmt.Sprintf("Environment=%s=%s/%[1]s", name, credentialsDir))
		}
	}
	if dir := s.Saved[settings.FilesDir]; dir != "" { // a dynamic user can write nowhere else but to its state
		lines = append(lines, "ReadWritePaths="+strconv.Quote(unitText(dir)))
		if group := GroupOf(dir); group != "" {
			lines = append(lines, "SupplementaryGroups="+group)
		}
	}
	return append(lines, grantLines(s)...), nil
}

// unitText keeps systemd from expanding anything in a text.
func unitText(text string) string { return strings.ReplaceAll(text, "%", "%%") }

// ownCommand matches the start of each ExecStart line that init writes, wherever this program is installed.
var ownCommand = textutil.Pattern(`(?m)^ExecStart="[^"]*/` + settings.Program + `" `)

// CanReplace reports whether replacing a unit loses nothing that a person has added. The program's path,
// its command and the lines for named agents and grants may change.
func CanReplace(old, unit string) bool {
	oneCommand := strings.NewReplacer(" relay"+allFlag+" ", " relay ", " serve ", " relay ")
	lines := func(text string) []string {
		return strings.Split(oneCommand.Replace(ownCommand().ReplaceAllString(text, "ExecStart=PROGRAM ")), "\n")
	}
	kept := lines(unit)
	return !slices.ContainsFunc(lines(old), func(line string) bool {
		return !strings.HasPrefix(line, namedCredential) && !strings.Contains(line, settings.GrantSuffix+":") && !slices.Contains(kept, line)
	})
}
