// Package skills finds and reads SKILL.md files, and describes an agent by them.
package skills

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
)

//go:embed bundled
var bundled embed.FS

// Skill is a skill's entry in a library.
type Skill struct {
	// Slug is the name of the skill's directory, or its whole relative path where that name is taken.
	Slug        string
	Name        string
	Description string // on one line

	file string // relative to the library
}

// Library is a directory of skills. It is read afresh on every call, so edits show at once,
// and it is safe for concurrent use. Nothing outside the directory is ever read: only relative
// links that stay inside it are followed.
type Library struct{ dir string }

// Open returns the library in dir, or the bundled one if dir is "". It does no I/O.
func Open(dir string) *Library { return &Library{dir: dir} }

// List returns the skills at any depth, sorted by slug. Of several with one name the shallowest
// wins, and skills for other platforms are left out. Each warning names a file that was skipped,
// or that was loaded although it departs from the specification.
func (l *Library) List() (skills []Skill, warnings []error) {
	err := l.with(func(files fs.FS) error {
		skills, warnings = discover(files, l.dir)
		return nil
	})
	if err != nil {
		return nil, []error{err}
	}
	return skills, warnings
}

// find returns the listed skill with that slug or, failing that, name. An exact match comes first,
// then one in any case.
func (l *Library) find(slugOrName string) (Skill, bool) {
	skills, _ := l.List()
	key := strings.TrimSpace(slugOrName)
	for _, matches := range []func(Skill) bool{
		func(s Skill) bool { return s.Slug == key },
		func(s Skill) bool { return s.Name == key },
		func(s Skill) bool { return strings.EqualFold(s.Slug, key) || strings.EqualFold(s.Name, key) },
	} {
		if i := slices.IndexFunc(skills, matches); i >= 0 {
			return skills[i], true
		}
	}
	return Skill{}, false
}

// Read returns a skill's whole file as UTF-8 with plain line feeds, cut at 100,000 bytes on a
// character boundary. Its argument is looked up among the listed skills, and never used as a path.
func (l *Library) Read(slugOrName string) (content string, truncated bool, err error) {
	skill, ok := l.find(slugOrName)
	if !ok {
		return "", false, fmt.Errorf("there is no skill called %.80q", slugOrName)
	}
	err = l.with(func(files fs.FS) (err error) {
		content, truncated, err = readText(files, skill.file)
		return err
	})
	return content, truncated, err
}

// with calls use on the library's files.
func (l *Library) with(use func(fs.FS) error) error {
	if l.dir == "" {
		files, err := fs.Sub(bundled, "bundled")
		if err != nil {
			return err
		}
		return use(files)
	}
	root, err := os.OpenRoot(l.dir)
	if err != nil {
		return fmt.Errorf("skills directory: %w", err)
	}
	defer root.Close()
	return use(root.FS())
}
