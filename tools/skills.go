package tools

import (
	"context"

	"buzz-hermes-acp/skills"
)

// StatusOK is the status in the result of a tool that did its work.
const StatusOK = "ok"

type skillEntry struct {
	Slug        string `json:"slug"`
	Name        string `json:"name"`
	Description string `json:"description"`
}

type skillList struct {
	Status string       `json:"status"`
	Count  int          `json:"count"`
	Skills []skillEntry `json:"skills"`
}

type readSkillArgs struct {
	Slug string `json:"slug" jsonschema_description:"A slug from list_skills."`
}

type skillText struct {
	Status    string `json:"status"`
	Slug      string `json:"slug"`
	Content   string `json:"content"`
	Truncated bool   `json:"truncated"`
}

// Skills returns list_skills and read_skill, which read the library afresh on each call.
func Skills(lib *skills.Library) []*Tool {
	list := func(context.Context, struct{}) (skillList, error) {
		found, _ := lib.List() // its warnings are for the operator, whom the runtime tells
		entries := make([]skillEntry, len(found))
		for i, s := range found {
			entries[i] = skillEntry{s.Slug, s.Name, s.Description}
		}
		return skillList{StatusOK, len(entries), entries}, nil
	}
	read := func(_ context.Context, args readSkillArgs) (skillText, error) {
		content, truncated, err := lib.Read(args.Slug)
		return skillText{StatusOK, args.Slug, content, truncated}, err
	}
	return []*Tool{
		New("list_skills", "List your skills, each with a description of when it applies.", list),
		New("read_skill", "Read a skill's instructions. Do so before a task that the skill covers.", read),
	}
}
