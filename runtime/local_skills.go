package runtime

// LocalSkills lists the skills that a user can invoke as "/name". It does not ask the backend.
func (rt *Runtime) LocalSkills() []Skill {
	local, _ := rt.opts.Skills.List() // /skills reports the warnings
	skills := make([]Skill, len(local))
	for i, s := range local {
		skills[i] = Skill{s.Name, s.Description}
	}
	return skills
}
