package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/settings"
	"buzz-hermes-acp/runtime/buzz/listen"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

const guidedWait = 15 * time.Minute

type initCommand struct {
	HermesURL, HermesKeyFile            string
	Relay, Owner, AuthTag, Name, Invite string
	Systemd                             string
	MCP, Desktop, Editors, NoInput      bool
	Wait                                time.Duration
}

func newInit(a *app) *cobra.Command {
	var c initCommand
	var cmd *cobra.Command
	cmd = command("init", "Set everything up, step by step or from flags", 0, func([]string) error {
		if c.NoInput = c.NoInput || !isTerminal(os.Stdin); !c.NoInput && !cmd.Flags().Changed("wait") {
			c.Wait = guidedWait
		}
		return c.run(a)
	})
	cmd.Long = cmd.Short + ".\n\nIt saves what the flags, the environment and your answers say, and keeps everything else,\nso it is safe to run again."
	flags := cmd.Flags()
	flags.StringVar(&c.HermesURL, "hermes-url", "", "the `URL` of Hermes's API server")
	flags.StringVar(&c.HermesKeyFile, "hermes-key-file", "", "a `FILE` with Hermes's API_SERVER_KEY; a local Hermes's is found without it")
	flags.StringVar(&c.Relay, "relay", "", "the Buzz relay's `URL`; leave it out for an editor or buzz-acp")
	flags.StringVar(&c.Owner, "owner", "", "your own `NPUB`")
	flags.StringVar(&c.AuthTag, "auth-tag", "", "the `TAG` from attest, in place of --owner")
	flags.StringVar(&c.Name, "name", "", "the `NAME` that people type after @")
	flags.StringVar(&c.Invite, "invite", "", "an invite `LINK` or code, for a closed relay")
	flags.DurationVar(&c.Wait, "wait", 0, "the `TIME` to wait for a channel; 15m at a terminal")
	flags.BoolVar(&c.MCP, "mcp", false, "give Hermes the Buzz tools, and print its mcp_servers entry")
	flags.StringVar(&c.Systemd, "systemd", "", "write a unit `FILE` that runs relay as a user of its own")
	flags.BoolVar(&c.Desktop, "desktop", false, "write Buzz Desktop's custom-harness file")
	flags.BoolVar(&c.Editors, "editors", false, "print the entries for Zed and JetBrains")
	flags.BoolVar(&c.NoInput, "no-input", false, "ask nothing, even at a terminal")
	return cmd
}

// setup is one run of init. Its choices go into the app's view of the environment, from where
// they are read, checked and saved like any other setting.
type setup struct {
	*app
	initCommand
	stdin *bufio.Reader // nil if nothing is asked
}

func (c initCommand) run(a *app) (err error) {
	if a.source, err = settings.Load(os.Environ(), a.envFile, true); err != nil {
		return err
	}
	if a.source.File == "" {
		return usagef("there is no home directory to save the settings in; name a file with --env-file")
	}
	if a.source.File, err = filepath.Abs(a.source.File); err != nil {
		return err
	}
	if c.Systemd != "" && filepath.Ext(c.Systemd) != ".service" {
		return usagef("--systemd takes the unit's file, such as /etc/systemd/system/%s.service", program)
	}
	s := &setup{app: a, initCommand: c}
	if !c.NoInput {
		s.stdin = bufio.NewReader(os.Stdin)
	}
	for name, value := range (settings.Values{
		settings.HermesURL: c.HermesURL, settings.RelayURL: c.Relay, settings.Owner: c.Owner, settings.AuthTag: c.AuthTag, settings.Handle: c.Name,
	}) {
		if value != "" {
			a.source.Env[name] = value
		}
	}
	return s.proceed(context.Background())
}

// proceed shows new secrets and writes launchers only once the settings that they rest on are saved.
func (s *setup) proceed(ctx context.Context) error {
	hermesSteps, err := s.findHermes(ctx)
	if err != nil {
		return err
	}
	s.ask(settings.RelayURL, "The Buzz relay's URL (leave it empty for an editor or buzz-acp)", func(text string) error {
		_, err := relay.NormalizeURL(text)
		return err
	})
	var d daemon
	inBuzz := s.source.Get(settings.RelayURL) != ""
	if inBuzz {
		if err := s.chooseIdentity(&d); err != nil {
			return err
		}
	} else if s.Invite != "" || s.Systemd != "" {
		return usagef("--invite and --systemd need a relay; give it with --relay")
	}
	token := s.chooseMCP()
	if err := d.readDoors(s.app); err != nil {
		return err
	}
	if err := settings.Save(s.source.File, s.source.ToSave(s.core.Provider != nil)); err != nil {
		return err
	}
	fmt.Printf("The settings are saved in %s.\n%s", s.source.File, hermesSteps)
	s.printMCP(d.doors, token)
	if err := s.writeLaunchers(d, inBuzz); err != nil || !inBuzz {
		return err
	}
	return s.join(ctx, d)
}

// ask fills in a setting that nothing has set, if there is someone to ask. It asks until the answer
// is empty or passes the check, so that one slip does not cost the answers before it.
func (s *setup) ask(name settings.Name, question string, check func(string) error) {
	for s.stdin != nil && s.source.Get(name) == "" {
		if s.source.Env[name] = s.answer(question); s.source.Get(name) == "" {
			return
		}
		if err := check(s.source.Get(name)); err != nil {
			fmt.Printf("That will not do: %v.\n", err)
			delete(s.source.Env, name)
		}
	}
}

func (s *setup) answer(question string) string {
	fmt.Printf("%s: ", question)
	line, _ := s.stdin.ReadString('\n') // the end of input is an empty answer
	return strings.TrimSpace(line)
}

func (s *setup) chooseIdentity(d *daemon) error {
	if s.source.Get(settings.AuthTag) == "" {
		s.ask(settings.Owner, "Your own npub, from your Buzz profile", func(text string) error {
			_, err := nostr.ParsePubKey(text)
			return err
		})
	}
	id, err := s.source.Identity()
	if err != nil {
		return err
	}
	// Saving another key would cost the agent its channels, and perhaps the only copy of the old one.
	if saved := s.source.SavedKey(); saved != nil && (id.Key == nil || id.Key.Public() != saved.Public()) {
		return fmt.Errorf("%s has another key than the environment; unset one, or use --env-file for a second agent", s.source.File)
	}
	if id.Key == nil {
		if s.source.Get(settings.KeyFile) == "" {
			// Named after the settings file, so that two agents never share a key by accident.
			id.File = s.source.File + ".identity.json"
			if filepath.Base(s.source.File) == "env" {
				id.File = filepath.Join(filepath.Dir(s.source.File), "identity.json")
			}
		}
		if id.Key, err = settings.CreateIdentity(id.File); err != nil {
			return err
		}
	}
	if s.source.Get(settings.PrivateKey+"_FILE")+s.source.Get(settings.NostrKey+"_FILE") == "" && id.File != "" {
		s.source.Env[settings.KeyFile] = id.File
		fmt.Printf("The agent's key is in %s; back it up.\n", id.File)
	}
	fmt.Printf("The agent is %s.\n", id.Key.Public().Npub())
	if err := d.readBuzz(s.app, true); err != nil {
		if s.source.Get(settings.Owner)+s.source.Get(settings.AuthTag) == "" && d.hearing.Gate.Audience == listen.OwnerOnly {
			return errors.Join(err, errors.New("Run init again with --owner or --auth-tag. The agent keeps its key.")) //nolint:revive,staticcheck // a line of its own
		}
		return err
	}
	if d.buzz.Owner != "" {
		fmt.Printf("Its owner is %s.\n", d.buzz.Owner.Npub())
	}
	return nil
}

// arguments returns what runs a command with these settings.
func (s *setup) arguments(command string) []string {
	if s.source.File == settings.DefaultFile() {
		return []string{command}
	}
	return []string{command, "--env-file", s.source.File}
}

func (s *setup) commandLine(command string) string {
	words := s.arguments(command)
	words[len(words)-1] = shellWord(words[len(words)-1])
	return program + " " + strings.Join(words, " ")
}

func shellWord(word string) string {
	if !strings.ContainsAny(word, " \t\n'\"$&;|<>()*?`") {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

func (s *setup) reconfigure() error { return s.configure(slog.LevelError) }
