package settings

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/federated"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
)

// GrantSuffix ends the name of a grant's file, which begins with the start of its agent's public key.
const GrantSuffix = ".grant.json"

// Federation holds the settings for a community that requires federated identity. It is the zero value for any other.
type Federation struct {
	// URL is the identity adapter's.
	URL   string
	agent nostr.PubKey
	dirs  []string // where a grant may be, in the order in which one is saved
}

// federation reads the adapter of an agent whose key is known. A saved adapter is only for the saved relay.
func (s Source) federation(r *reader, b Buzz) Federation {
	own := s.reader()
	if s.namesOtherRelay() {
		own.layers = []Values{s.Env}
	}
	address := own.httpURL(IdentityURL, "")
	r.problems = append(r.problems, own.problems...)
	if address == "" || b.Key == nil {
		return Federation{}
	}
	return Federation{URL: address, agent: b.Key.Public(), dirs: s.grantDirs(b.File)}
}

// namesOtherRelay reports whether the environment and the saved settings each name a relay, and not the same.
func (s Source) namesOtherRelay() bool {
	given, givenErr := relay.NormalizeURL(clean(s.Env[RelayURL]))
	saved, savedErr := relay.NormalizeURL(clean(s.Saved[RelayURL]))
	return givenErr == nil && savedErr == nil && given != saved
}

// grantDirs returns the directories of the key's file and of the settings, and the one in which a
// running service is handed a new grant. Under the harness the key has no file, but may have had one at the login.
func (s Source) grantDirs(keyFile string) []string {
	var dirs []string
	saved := &reader{layers: []Values{s.Saved}}
	for _, file := range []string{keyFile, saved.pathIfGiven(KeyFile), saved.pathIfGiven(PrivateKey + "_FILE"), saved.pathIfGiven(NostrKey + "_FILE"), s.File} {
		if dir := filepath.Dir(file); file != "" && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	if dir := s.Env["RUNTIME_DIRECTORY"]; dir != "" {
		dirs = append(dirs, dir)
	}
	return dirs
}

// savedGrants returns the tokens of the grants beside a key, if an adapter is set.
func (s Source) savedGrants() (tokens []string) {
	if s.Get(IdentityURL) == "" {
		return nil
	}
	if id, _ := s.Identity(); id.Key != nil { // a key that cannot be read is reported by the command that needs it
		for _, file := range (Federation{agent: id.Key.Public(), dirs: s.grantDirs(id.File)}).GrantFiles() {
			grant, _ := readGrant(file)
			tokens = append(tokens, grant.Token)
		}
	}
	return tokens
}

// GrantName returns the name of the grant's file.
func (f Federation) GrantName() string { return string(f.agent[:16]) + GrantSuffix }

// GrantFiles returns the files that hold a grant of the agent's.
func (f Federation) GrantFiles() (files []string) {
	for _, dir := range f.dirs {
		file := filepath.Join(dir, f.GrantName())
		if _, err := os.Stat(file); err == nil {
			files = append(files, file)
		}
	}
	return files
}

// Grant returns the agent's newest grant from this adapter, and its file. The error wraps [federated.ErrLogin].
func (f Federation) Grant() (newest federated.Grant, from string, err error) {
	var problem error
	for _, file := range f.GrantFiles() {
		switch grant, err := readGrant(file); {
		case err != nil:
			problem = err
		case grant.Adapter != f.URL || grant.Agent != f.agent:
			problem = fmt.Errorf("the grant in %s is for another adapter or key", file)
		case from == "" || grant.Issued.After(newest.Issued):
			newest, from = grant, file
		}
	}
	if from == "" {
		return newest, "", fmt.Errorf("%w; %w", cmp.Or(problem, errNoGrant), federated.ErrLogin)
	}
	return newest, from, nil
}

var errNoGrant = errors.New("the agent has no grant for federated identity")

func readGrant(file string) (grant federated.Grant, err error) {
	text, err := ReadText(file)
	if err == nil && (json.Unmarshal([]byte(text), &grant) != nil || strings.TrimSpace(grant.Token) == "") {
		err = fmt.Errorf("%s holds no grant", file)
	}
	return grant, err
}

// SaveGrant writes a grant beside the key, or beside the settings if the key's directory is read-only, and returns its file.
func (f Federation) SaveGrant(grant federated.Grant) (file string, err error) {
	text, _ := json.MarshalIndent(grant, "", "  ") // strings and times always encode
	err = fs.ErrNotExist
	for _, dir := range f.dirs {
		file = filepath.Join(dir, f.GrantName())
		if err = writePrivate(file, string(text)+"\n", os.Rename); err == nil {
			return file, nil
		}
	}
	return "", fmt.Errorf("cannot save the grant: %w", err)
}
