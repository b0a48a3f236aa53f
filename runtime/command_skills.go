package runtime

import (
	"context"
	"fmt"
	"strings"

	"buzz-hermes-acp/runtime/markdown"
)

// maxDescribedSkills is how many skills are listed with descriptions; beyond it only names fit.
const maxDescribedSkills = 25

func (c commands) skills(ctx context.Context, _ invocation) (string, error) {
	remote, err := c.rt.Skills.fetch(ctx)
	all := c.rt.Skills.withLocal(remote)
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
