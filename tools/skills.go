package tools

import (
	"context"

	"buzz-hermes-acp/skills"
)

// StatusOK is the status in the result of a tool that did its work.
const StatusOK = "ok"

// maxSkillPage keeps a page of list_skills, in bytes of text, well under the size at which a
// tool's result is cut.
const maxSkillPage = 48 << 10

type listSkillsArgs struct {
	Offset int `json:"offset,omitempty" jsonschema_description:"The next_offset of an earlier result."`
}

type skillEntry struct {
	Slug        string `json:"slug"`
	Name        string `json:"name"`
	Description string `json:"description"`
}

type skillList struct {
	Status     string       `json:"status"`
	Count      int          `json:"count"`
	Skills     []skillEntry `json:"skills"`
	NextOffset int          `json:"next_offset,omitempty"`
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
	list := func(_ context.Context, args listSkillsArgs) (skillList, error) {
		found, _ := lib.List() // its warnings are for the operator, whom the runtime tells
		return skillPage(found, max(args.Offset, 0)), nil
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

func skillPage(all []skills.Skill, offset int) skillList {
	const framing = len(`{"slug":"","name":"","description":""},`)
	page, size := skillList{Status: StatusOK, Count: len(all), Skills: []skillEntry{}}, 0
	for i := offset; i < len(all); i++ {
		if size >= maxSkillPage {
			page.NextOffset = i
			break
		}
		s := all[i]
		page.Skills = append(page.Skills, skillEntry{s.Slug, s.Name, s.Description})
		size += framing + len(s.Slug) + len(s.Name) + len(s.Description)
	}
	return page
}
