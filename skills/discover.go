package skills

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const fileName = "SKILL.md"

// scan is one walk over a library, breadth first. Linked directories wait until the real ones are
// done, and are skipped if already seen, so a link neither loops nor renames a skill.
type scan struct {
	files    fs.FS
	dir      string // as the user gave it, for warnings
	queue    []string
	links    []string
	seen     []fs.FileInfo
	slugs    map[string]bool
	names    map[string]string // the file that has each name
	skills   []Skill
	warnings []error
}

func discover(files fs.FS, dir string) ([]Skill, []error) {
	s := scan{files: files, dir: dir, queue: []string{"."}, slugs: map[string]bool{}, names: map[string]string{}}
	for linked := false; len(s.queue) > 0; linked = true {
		for i := 0; i < len(s.queue); i++ {
			s.visit(s.queue[i], linked)
		}
		s.queue, s.links = s.links, nil
	}
	slices.SortFunc(s.skills, func(a, b Skill) int { return strings.Compare(a.Slug, b.Slug) })
	return s.skills, s.warnings
}

func (s *scan) visit(dir string, linked bool) {
	info, err := fs.Stat(s.files, dir)
	if err != nil {
		s.warn(dir, err)
		return
	}
	if !info.IsDir() || linked && slices.ContainsFunc(s.seen, func(seen fs.FileInfo) bool { return os.SameFile(seen, info) }) {
		return
	}
	s.seen = append(s.seen, info)
	entries, err := fs.ReadDir(s.files, dir)
	if err != nil {
		s.warn(dir, err)
	}
	own := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), fileName) })
	for i, entry := range entries {
		name := path.Join(dir, entry.Name())
		switch {
		case i == own:
			s.load(name)
		case ignored(entry.Name(), own >= 0):
		case entry.IsDir():
			s.queue = append(s.queue, name)
		case entry.Type()&fs.ModeSymlink != 0:
			s.links = append(s.links, name)
		}
	}
}

// ignored reports whether a directory holds tooling, or a skill's supporting files.
func ignored(name string, inSkill bool) bool {
	switch name {
	case "node_modules", "venv", "site-packages", "__pycache__", "__MACOSX":
		return true
	case "references", "templates", "assets", "scripts":
		return inSkill
	}
	return strings.HasPrefix(name, ".")
}

func (s *scan) load(file string) {
	text, _, err := readText(s.files, file)
	if err == nil && strings.TrimSpace(text) == "" {
		err = errors.New("the file is empty")
	}
	if err != nil {
		s.warn(file, fmt.Errorf("skipped: %w", err))
		return
	}
	doc := parse(text)
	if !doc.runsHere() {
		return
	}
	dir := path.Dir(file)
	slug := path.Base(dir)
	if dir == "." { // the library is a single skill's own directory
		absolute, _ := filepath.Abs(s.dir)
		slug = filepath.Base(absolute)
	}
	skill, violations := doc.skill(slug)
	if first, ok := s.names[skill.Name]; ok {
		s.warn(file, fmt.Errorf("skipped: %s has the same name", first))
		return
	}
	if len(violations) > 0 {
		s.warn(file, errors.New("loaded, but "+strings.Join(violations, ", and ")))
	}
	skill.file = file
	if s.slugs[slug] {
		skill.Slug = dir
	}
	s.slugs[skill.Slug], s.names[skill.Name] = true, file
	s.skills = append(s.skills, skill)
}

func (s *scan) warn(name string, err error) {
	s.warnings = append(s.warnings, fmt.Errorf("%s: %w", filepath.Join(s.dir, filepath.FromSlash(name)), err))
}
