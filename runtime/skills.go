package runtime

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/markdown"
	"buzz-hermes-acp/runtime/slash"
)

const (
	skillsTimeout = 3 * time.Second
	// maxDescribedSkills is how many skills are listed with descriptions; beyond it only names fit.
	maxDescribedSkills = 25
	// skillsFile holds the backend's skills as any process last saw them.
	skillsFile = "skills.json"
)

// ErrSkillsUnlisted means that a backend is up, may have skills, and cannot list them.
var ErrSkillsUnlisted = errors.New("the skills cannot be listed")

// SkillHost is a [Backend] whose model can load skills that the backend keeps.
type SkillHost interface {
	// ListSkills is [Backend.Skills], except that it fails with [ErrSkillsUnlisted] where that has none to list.
	ListSkills(context.Context) ([]Skill, error)
}

// localSkills lists the skills that we keep ourselves, and logs the files that are broken.
func (rt *Runtime) localSkills() []Skill {
	local, warnings := rt.opts.Skills.List()
	for _, warning := range warnings {
		rt.opts.Log.Warn("skill", "problem", warning)
	}
	skills := make([]Skill, len(local))
	for i, s := range local {
		skills[i] = Skill{s.Name, s.Description}
	}
	return skills
}

// withLocalSkills puts the local skills before the backend's, and in place of those with the same name.
func (rt *Runtime) withLocalSkills(remote []Skill) []Skill {
	local := rt.localSkills()
	hidden := func(s Skill) bool { return slices.ContainsFunc(local, func(l Skill) bool { return l.Name == s.Name }) }
	return append(local, slices.DeleteFunc(remote, hidden)...)
}

// fetchSkills returns the backend's skills or, with an error, those that it listed last.
func (rt *Runtime) fetchSkills(ctx context.Context) ([]Skill, error) {
	ctx, cancel := context.WithTimeout(ctx, skillsTimeout)
	defer cancel()
	list := rt.opts.Backend.Skills
	if host, ok := rt.opts.Backend.(SkillHost); ok {
		list = host.ListSkills
	}
	skills, err := list(ctx)
	if err != nil {
		return readCache[[]Skill](rt.cachePath(skillsFile)), err
	}
	writeCache(rt.cachePath(skillsFile), skills)
	return skills, nil
}

// Skills lists the local skills and then the backend's. If the backend does not answer, it returns
// the error together with [Runtime.KnownSkills].
func (rt *Runtime) Skills(ctx context.Context) ([]Skill, error) {
	remote, err := rt.fetchSkills(ctx)
	if errors.Is(err, ErrSkillsUnlisted) {
		err = nil
	}
	return rt.withLocalSkills(remote), err
}

// KnownSkills lists the local skills and those that the backend listed last, without asking it.
func (rt *Runtime) KnownSkills() []Skill {
	return rt.withLocalSkills(readCache[[]Skill](rt.cachePath(skillsFile)))
}

func (c commands) skills(ctx context.Context, _ invocation) (string, error) {
	remote, err := c.rt.fetchSkills(ctx)
	all := c.rt.withLocalSkills(remote)
	var list strings.Builder
	for i, s := range all {
		switch {
		case len(all) <= maxDescribedSkills:
			fmt.Fprintf(&list, "- %s: %.200s\n", markdown.Code(s.Name), strings.Join(strings.Fields(s.Description), " "))
		case i > 0:
			list.WriteString(", " + markdown.Code(s.Name))
		default:
			list.WriteString(markdown.Code(s.Name))
		}
	}
	if len(all) == 0 && err == nil {
		return "There are no skills.", nil
	}
	return strings.TrimSpace(strings.TrimSpace(list.String()) + "\n\n" + explainIfAny(err)), nil
}

// Refusal returns the reply to a message that begins with a command which we do not have, such as
// one of Hermes's own or a mistyped one. For a request, or one of [Commands], it returns "". It asks
// the backend for its skills only if the message begins with a slash and a name.
func (rt *Runtime) Refusal(ctx context.Context, message string) string {
	line, ok := slash.Parse(message)
	if _, isCommand := ParseCommand(message); !ok || isCommand || line.IsPath() || rt.localSkillText(message) != "" {
		return ""
	}
	remote, err := rt.fetchSkills(ctx)
	known := slash.Known{Complete: err == nil}
	for _, info := range Commands() {
		known.Commands = append(known.Commands, string(info.Name))
	}
	for _, skill := range rt.withLocalSkills(remote) {
		known.Skills = append(known.Skills, slash.Name(skill.Name))
	}
	return line.Refusal(known)
}

// SkillText returns what to add to a message that invokes a skill as "/name …", and "" for any
// other message: a local skill's text, or the instruction to load one of the backend's.
func (rt *Runtime) SkillText(message string) string {
	if text := rt.localSkillText(message); text != "" {
		return text
	}
	line, ok := slash.Parse(message)
	if _, hosts := rt.opts.Backend.(SkillHost); !ok || !hosts {
		return ""
	}
	for _, skill := range readCache[[]Skill](rt.cachePath(skillsFile)) {
		if slash.Name(skill.Name) == line.Name {
			return fmt.Sprintf("\n\nThe request invokes your skill %q. Load it with skill_view, and follow it.", skill.Name)
		}
	}
	if line.IsPath() {
		return ""
	}
	return fmt.Sprintf("\n\nIf you have a skill called %q, the request invokes it: load it with skill_view, and follow it.", line.Name)
}

func (rt *Runtime) localSkillText(message string) string {
	name, _ := slash.Split(message)
	if name == "" {
		return ""
	}
	if line, ok := slash.Parse(message); ok { // it may be typed as Hermes would have it
		local, _ := rt.opts.Skills.List()
		for _, skill := range local {
			if slash.Name(skill.Name) == line.Name && skill.Slug != name {
				name = skill.Name
			}
		}
	}
	content, truncated, err := rt.opts.Skills.Read(name)
	if err != nil {
		return ""
	}
	text := fmt.Sprintf("\n\nThe request invokes the skill %q. Follow it:\n\n%s", name, markdown.Fence(content, "markdown"))
	if truncated {
		text += "\n(The skill is longer; this is its beginning.)"
	}
	return text
}
