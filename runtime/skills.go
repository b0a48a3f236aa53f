package runtime

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/slash"
	"buzz-hermes-acp/skills"
)

const skillsTimeout = 3 * time.Second

// ErrSkillsUnlisted means that a backend is up, may have skills, and cannot list them.
var ErrSkillsUnlisted = errors.New("the skills cannot be listed")

// SkillHost is a [Backend] whose model can load skills that the backend keeps.
type SkillHost interface {
	// ListSkills is [Backend.Skills], except that it fails with [ErrSkillsUnlisted] where that has none to list.
	ListSkills(context.Context) ([]Skill, error)
}

// Skills knows the local skills and the backend's, and which of them a message invokes. It is safe for concurrent use.
type Skills struct {
	library *skills.Library
	backend Backend
	path    string // of the file that keeps the backend's skills as any process last saw them
	log     *slog.Logger
}

func newSkills(opts Options) *Skills {
	return &Skills{library: opts.Skills, backend: opts.Backend, path: cachePath(opts.Store, "skills.json"), log: opts.Log}
}

// local lists the skills that we keep ourselves, and logs the files that are broken.
func (k *Skills) local() []Skill {
	local, warnings := k.library.List()
	for _, warning := range warnings {
		k.log.Warn("a skill's file has a problem", "err", warning)
	}
	listed := make([]Skill, len(local))
	for i, s := range local {
		listed[i] = Skill{s.Name, s.Description}
	}
	return listed
}

// withLocal puts the local skills before the backend's, and in place of those with the same name.
func (k *Skills) withLocal(remote []Skill) []Skill {
	local := k.local()
	hidden := func(s Skill) bool { return slices.ContainsFunc(local, func(l Skill) bool { return l.Name == s.Name }) }
	return append(local, slices.DeleteFunc(remote, hidden)...)
}

// fetch returns the backend's skills or, with an error, those that it listed last.
func (k *Skills) fetch(ctx context.Context) ([]Skill, error) {
	ctx, cancel := context.WithTimeout(ctx, skillsTimeout)
	defer cancel()
	list := k.backend.Skills
	if host, ok := k.backend.(SkillHost); ok {
		list = host.ListSkills
	}
	listed, err := list(ctx)
	if err != nil {
		return readCache[[]Skill](k.path), err
	}
	writeCache(k.path, listed)
	return listed, nil
}

// List returns the local skills and then the backend's. If the backend does not answer, it returns
// the error together with [Skills.Known].
func (k *Skills) List(ctx context.Context) ([]Skill, error) {
	remote, err := k.fetch(ctx)
	if errors.Is(err, ErrSkillsUnlisted) {
		err = nil
	}
	return k.withLocal(remote), err
}

// Known lists the local skills and those that the backend listed last, without asking it.
func (k *Skills) Known() []Skill {
	return k.withLocal(readCache[[]Skill](k.path))
}

// Refusal returns the reply to a message that begins with a command which we do not have, such as
// one of Hermes's own or a mistyped one. For a request, or one of [Commands], it returns "". It asks
// the backend for its skills only if the message begins with a slash and a name.
func (k *Skills) Refusal(ctx context.Context, message string) string {
	line, ok := slash.Parse(message)
	if _, isCommand := ParseCommand(message); !ok || isCommand || line.IsPath() || k.localText(message) != "" {
		return ""
	}
	remote, err := k.fetch(ctx)
	known := slash.Known{Complete: err == nil}
	for _, info := range Commands() {
		known.Commands = append(known.Commands, string(info.Name))
	}
	for _, skill := range k.withLocal(remote) {
		known.Skills = append(known.Skills, slash.Name(skill.Name))
	}
	return line.Refusal(known)
}

// Text returns what to add to a message that invokes a skill as "/name …", and "" for any
// other message: a local skill's text, or the instruction to load one of the backend's.
func (k *Skills) Text(message string) string {
	if text := k.localText(message); text != "" {
		return text
	}
	line, ok := slash.Parse(message)
	if _, hosts := k.backend.(SkillHost); !ok || !hosts {
		return ""
	}
	for _, skill := range readCache[[]Skill](k.path) {
		if slash.Name(skill.Name) == line.Name {
			return fmt.Sprintf("\n\nThe request invokes your skill %q. Load it with skill_view, and follow it.", skill.Name)
		}
	}
	if line.IsPath() {
		return ""
	}
	return fmt.Sprintf("\n\nIf you have a skill called %q, the request invokes it: load it with skill_view, and follow it.", line.Name)
}

func (k *Skills) localText(message string) string {
	name, _ := slash.Split(message)
	if name == "" {
		return ""
	}
	if line, ok := slash.Parse(message); ok { // it may be typed as Hermes would have it
		local, _ := k.library.List()
		for _, skill := range local {
			if slash.Name(skill.Name) == line.Name && skill.Slug != name {
				name = skill.Name
			}
		}
	}
	content, truncated, err := k.library.Read(name)
	if err != nil {
		return ""
	}
	text := fmt.Sprintf("\n\nThe request invokes the skill %q. Follow it:\n\n%s", name, markdown.Fence(content, "markdown"))
	if truncated {
		text += "\n(The skill is longer; this is its beginning.)"
	}
	return text
}
