package localhermes

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/yamledit"
)

// Edit sets one value in Hermes's files: a Key of config.yaml, or else a Variable of the .env.
type Edit struct {
	// Key is a path of keys, separated by dots. Its Value is YAML on one line.
	Key      string
	Variable settings.Name
	Value    string
	// Secret says that the value must not be shown.
	Secret bool
}

// String returns the edit as a person would write it, without any secret.
func (e Edit) String() string {
	switch {
	case e.Key != "":
		return "config.yaml  " + e.Key + ": " + e.Value
	case e.Secret:
		return ".env         " + string(e.Variable) + "=<a secret>"
	}
	return ".env         " + string(e.Variable) + "=" + e.Value
}

// Apply makes the edits, and keeps every other byte of the files, their owner and their permissions. Only a .env
// that gets a secret is closed to users outside its group. It returns the backups that it has left beside the files.
// If an edit cannot be made, no file is changed.
func (g *Gateway) Apply(edits []Edit) (backups []string, err error) {
	w, err := g.open()
	if err != nil {
		return nil, err
	}
	defer w.Close()
	// The .env is first, since config.yaml may refer to its variables.
	paths := []string{g.EnvPath(), g.Config().Path}
	before, after := make([]file, len(paths)), make([]file, len(paths))
	for i, path := range paths {
		if before[i], err = w.read(path); err != nil {
			return nil, err
		}
		after[i] = before[i]
	}
	for _, e := range edits {
		if e.Secret {
			before[0].mode &^= 0o007 // for its backup
			after[0].mode = before[0].mode
		}
		if e.Key == "" {
			if after[0].text, err = withVariable(after[0].text, e.Variable, e.Value); err != nil {
				return nil, fmt.Errorf("cannot set %s in %s: %w", e.Variable, paths[0], err)
			}
		} else if after[1].text, err = withKey(after[1].text, e.Key, e.Value); err != nil {
			return nil, fmt.Errorf("cannot set %s to %s in %s: %w", e.Key, e.Value, paths[1], err)
		}
	}
	for i, path := range paths {
		if after[i] == before[i] {
			continue
		}
		if before[i].exists {
			backup, err := w.backUp(path, before[i])
			if err != nil {
				return backups, fmt.Errorf("cannot make a backup of %s: %w", path, err)
			}
			backups = append(backups, backup)
		}
		if err := w.replace(path, after[i]); err != nil {
			return backups, err
		}
	}
	return backups, nil
}

// backUp never replaces an earlier backup.
func (w *writer) backUp(path string, f file) (string, error) {
	for at := time.Now(); ; at = at.Add(time.Second) {
		backup := path + ".before-buzz-" + at.Format("20060102-150405")
		if err := w.create(w.relative(backup), f); !errors.Is(err, fs.ErrExist) {
			return backup, err
		}
	}
}

func withKey(text, key, value string) (string, error) {
	if _, err := parseYAML([]byte(text)); err != nil {
		return "", err
	}
	return yamledit.Set(text, key, value)
}

// withVariable changes the value on each line that sets a variable, or adds such a line.
func withVariable(text string, name settings.Name, value string) (string, error) {
	if strings.ContainsRune(text, 0) {
		return "", errors.New("it is not UTF-8 text; save it as that")
	}
	newline := "\n"
	if strings.Contains(text, "\r\n") {
		newline = "\r\n"
	} else if strings.Contains(text, "\r") {
		newline = "\r"
	}
	line := strings.TrimSuffix(settings.Assignment(name, value), "\n")
	old := regexp.MustCompile(`(^\x{feff}?|[\r\n])([ \t]*(?:export[ \t]+)?)` + regexp.QuoteMeta(string(name)) + `[ \t]*=([ \t]*("[^"\r\n]*"|'[^'\r\n]*'|[^\s#]\S*))?`)
	edited := old.ReplaceAllString(text, "${1}${2}"+strings.ReplaceAll(line, "$", "$$"))
	if !old.MatchString(text) {
		if strings.TrimPrefix(text, "\ufeff") != "" && !strings.HasSuffix(text, "\n") && !strings.HasSuffix(text, "\r") {
			edited += newline
		}
		edited += line + newline
	}
	wanted := variablesIn(text)
	wanted[name] = value
	if !maps.Equal(variablesIn(edited), wanted) {
		return "", yamledit.ErrLayout
	}
	return edited, nil
}

func variablesIn(text string) map[settings.Name]string {
	return maps.Collect(settings.Assignments(strings.NewReplacer("\ufeff", "", "\r\n", "\n", "\r", "\n").Replace(text)))
}
