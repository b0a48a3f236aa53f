package runtime

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/markdown"
)

const (
	skillsTimeout = 3 * time.Second
	// maxDescribedSkills is how many skills are listed with descriptions; beyond it only names fit.
	maxDescribedSkills = 25
)

// LocalSkills lists the skills that a user can invoke by name, and logs the files that are broken.
func (rt *Runtime) LocalSkills() []Skill {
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

// Skills lists the local skills and then the backend's. If the backend does not answer, it
// returns the error together with the local ones.
func (rt *Runtime) Skills(ctx context.Context) ([]Skill, error) {
	all, named := rt.LocalSkills(), map[string]bool{}
	for _, s := range all {
		named[s.Name] = true
	}
	ctx, cancel := context.WithTimeout(ctx, skillsTimeout)
	defer cancel()
	remote, err := rt.opts.Backend.Skills(ctx)
	return append(all, slices.DeleteFunc(remote, func(s Skill) bool { return named[s.Name] })...), err
}

func (c commands) skills(ctx context.Context, _ invocation) (string, error) {
	all, err := c.rt.Skills(ctx)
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
	reply := strings.TrimSpace(list.String())
	if len(all) == 0 {
		reply = "There are no skills."
	}
	if err != nil {
		reply += "\n\n" + Explain(err)
	}
	return reply, nil
}

// SkillText returns what to add to a message that invokes a local skill as "/name …", and ""
// for any other message.
func (rt *Runtime) SkillText(message string) string {
	name, _ := slashWord(message)
	if name == "" {
		return ""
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
