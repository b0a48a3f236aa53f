package runtime

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"

	"buzz-hermes-acp/runtime/store"
)

// cachePath names a file that keeps the last list which the backend gave to any process. It is no
// table, since opening the database would double the time to a first session.
func cachePath(db *store.Store, name string) string { return filepath.Join(db.Dir(), name) }

// readCache returns the zero value for a file that is missing or half written.
func readCache[T any](path string) (value T) {
	saved, _ := os.ReadFile(path)
	_ = json.Unmarshal(saved, &value)
	return value
}

// writeCache writes a file only if its content changes, and ignores failures.
func writeCache[T any](path string, value T) {
	saved, _ := os.ReadFile(path)
	fresh, _ := json.Marshal(value)
	if !bytes.Equal(fresh, saved) && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = os.WriteFile(path, fresh, 0o600)
	}
}
