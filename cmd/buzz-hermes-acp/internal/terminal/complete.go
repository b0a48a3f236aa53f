package terminal

import (
	"context"
	"strings"
	"sync/atomic"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/console"
	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/slash"
	"buzz-hermes-acp/runtime/textutil"
)

const maxDescription = 200

// Completer completes slash commands, skills, models and reasoning efforts. Its zero value knows only the commands.
type Completer struct {
	skills  atomic.Pointer[[]runtime.Skill]
	catalog atomic.Pointer[runtime.Catalog]
}

// Load asks the backend what it offers. If that does not answer, what it offered last is used.
func (c *Completer) Load(ctx context.Context, rt *runtime.Runtime) {
	c.skills.Store(new(rt.Skills.Known()))
	skills, _ := rt.Skills.List(ctx)
	c.skills.Store(&skills)
	catalog, _ := rt.Models.Catalog(ctx)
	c.catalog.Store(&catalog)
}

// Complete is a [console.Completer].
func (c *Completer) Complete(typed string) (found []console.Completion) {
	if !strings.HasPrefix(typed, "/") {
		return nil
	}
	offer := func(text, description string) {
		// Arguments are offered only once their command is whole.
		if strings.HasPrefix(text, typed) && strings.Contains(text, " ") == strings.Contains(typed, " ") {
			found = append(found, console.Completion{Text: text, Description: textutil.OneLine(description, maxDescription)})
		}
	}
	for _, command := range runtime.Commands() {
		offer("/"+string(command.Name), command.Description)
	}
	offer("/exit", "Leave")
	if skills := c.skills.Load(); skills != nil {
		for _, skill := range *skills {
			offer("/"+slash.Name(skill.Name), skill.Description)
		}
	}
	if catalog := c.catalog.Load(); catalog != nil {
		for _, model := range catalog.Models {
			offer("/model "+model.ID, model.Description)
		}
		for _, effort := range catalog.Efforts {
			offer("/reasoning "+effort, "")
		}
	}
	return found
}
