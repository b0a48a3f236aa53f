package settings

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"buzz-hermes-acp/runtime/nostr"
)

type identityFile struct {
	PrivateKey string       `json:"private_key"`
	PublicKey  nostr.PubKey `json:"public_key"`
	Npub       string       `json:"npub"`
}

// Identity is the agent's key.
type Identity struct {
	Key  *nostr.SecretKey // nil if there is none yet
	File string           // the file that holds it or would; "" if a variable does
}

// Identity finds the key: in BUZZ_PRIVATE_KEY, NOSTR_PRIVATE_KEY or the key file, and in the
// environment before the saved settings. Its error is [Problems].
func (s Source) Identity() (Identity, error) {
	r := s.reader()
	return r.identity(), r.err()
}

// SavedKey returns the key that the settings file holds or names, or nil.
func (s Source) SavedKey() *nostr.SecretKey {
	r := &reader{layers: []Values{s.Saved}}
	if cmp.Or(r.secret(PrivateKey), r.secret(NostrKey), r.given(KeyFile)) == "" {
		return nil
	}
	return r.identity().Key
}

// FilesWithKey returns the files from which an identity's key can be read.
func (s Source) FilesWithKey(id Identity) []string {
	saved := &reader{layers: []Values{s.Saved}}
	isOurs := func(key *nostr.SecretKey) bool { return key != nil && key.Public() == id.Key.Public() }
	files := []string{id.File}
	if other := saved.identity(); isOurs(other.Key) {
		files = append(files, cmp.Or(other.File, s.File))
	}
	return slices.Compact(slices.DeleteFunc(files, func(file string) bool { return file == "" }))
}

func (r *reader) identity() Identity {
	for _, layer := range r.layers {
		one := &reader{layers: []Values{layer}}
		for _, name := range []Name{PrivateKey, NostrKey} {
			if key := one.key(name); key != nil || one.problems != nil {
				r.problems = append(r.problems, one.problems...)
				return Identity{Key: key, File: one.pathIfGiven(name + "_FILE")}
			}
		}
		if one.given(KeyFile) != "" {
			break
		}
	}
	if _, err := nostr.ParseSecretKey(r.given(KeyFile)); err == nil {
		r.fail(KeyFile, "holds a key, and must name a file; the key itself goes in %s", NostrKey)
		return Identity{}
	}
	id := Identity{File: r.path(KeyFile)}
	var err error
	if id.Key, err = readIdentity(id.File); err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.fail(KeyFile, "%v", err)
	}
	return id
}

func (r *reader) pathIfGiven(name Name) string { return expand(r.given(name)) }

func (r *reader) key(name Name) *nostr.SecretKey {
	text := r.secret(name)
	if text == "" {
		return nil
	}
	key, err := nostr.ParseSecretKey(text)
	if err != nil {
		r.fail(name, "%v", err)
	}
	return key
}

func readIdentity(path string) (*nostr.SecretKey, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	var file identityFile
	if json.Unmarshal([]byte(text), &file) != nil || file.PrivateKey == "" {
		return nil, fmt.Errorf(`%s is not JSON of the form {"private_key": "<hex or nsec>"}`, path)
	}
	key, err := nostr.ParseSecretKey(file.PrivateKey)
	if err != nil {
		return nil, fmt.Errorf("%s: private_key: %w", path, err)
	}
	return key, nil
}

// CreateIdentity saves a new key. It never overwrites: if the file exists by then, that key is returned.
func CreateIdentity(path string) (*nostr.SecretKey, error) {
	key := nostr.GenerateKey()
	text, err := json.MarshalIndent(identityFile{key.Hex(), key.Public(), key.Public().Npub()}, "", "  ")
	if err != nil {
		return nil, err
	}
	if err := writePrivate(path, string(text)+"\n", os.Link); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return readIdentity(path)
}
