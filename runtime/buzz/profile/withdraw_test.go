package profile

import (
	"testing"

	"buzz-hermes-acp/runtime/check"
)

func TestAPersonaIsToldFromTheOwnersOwnWords(t *testing.T) {
	const skillList = "\n\nSkills: a, b, +3 more"
	for _, c := range []struct {
		about, persona, kept string
		bot                  bool
	}{
		{"The db is db-7." + skillList, "The db\nis db-7.\n\nMore.", "", true},
		{"The db is db-7.", "The db is db-7.", "", false},
		{"The db is db-7." + skillList, "The db is db-7.", "", false},
		{"The db is db-6." + skillList, "Something new.", "", true},
		{"You are Ops. The db is db-6.", "Something new.", "", true},
		{"You are Ops. The db is db-6." + skillList, "", "", true},
		{"Ask about deploys." + skillList, "", "Ask about deploys.", true},
		{"Ask about deploys.", "The db is db-7.", "Ask about deploys.", true},
		{"You are welcome to ask.", "", "You are welcome to ask.", true},
		{"Two\nlines." + skillList, "The db is db-7.", "Two\nlines.", true},
		{"Mine." + skillList, "The db is db-7.", "Mine." + skillList, false},
		{defaultDescription + skillList, "The db is db-7.", defaultDescription, true},
	} {
		f := fields{}
		setField(f, "about", c.about)
		setField(f, "bot", c.bot)
		kept, hadPersona := publicAbout(f, Profile{Persona: c.persona})
		check.Equal(t, c.about, []any{kept, hadPersona}, []any{c.kept, c.kept == ""})
	}
}
