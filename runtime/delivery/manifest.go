package delivery

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/sha3"
)

// ManifestName is the file that [WriteManifest] writes.
const ManifestName = "_manifest.json"

// The daemon's default limits. It leaves out what exceeds them, and would then commit another root.
const (
	maxFileSize = 100 << 20
	maxJobSize  = 500 << 20
)

// Manifest describes the delivery of one job. Hashes are Keccak-256, as "0x" and lower-case hex.
type Manifest struct {
	AgreementID string    `json:"agreement_id"`
	Files       []Entry   `json:"files"`
	RootHash    string    `json:"root_hash"`
	TotalSize   int64     `json:"total_size"`
	CreatedAt   time.Time `json:"created_at"`
	UpdatedAt   time.Time `json:"updated_at"`
}

// Entry is one file of a manifest.
type Entry struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
	Hash string `json:"hash"`
}

// JobFiles lists the names in a job directory that are no part of its delivery, for [Save] to reserve.
func JobFiles() []string { return []string{"task.md", "job.log", ManifestName, ".claude"} }

// WriteManifest describes the regular files at the top of dir, other than [JobFiles], and replaces
// dir's manifest in one step. A link counts as what it names, as it does for the daemon. A file over 100 MiB or a total over 500 MiB is an error.
func WriteManifest(dir, agreementID string, now time.Time) (Manifest, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return Manifest{}, fmt.Errorf("list the job directory: %w", err)
	}
	now = now.UTC().Truncate(time.Millisecond)
	m := Manifest{AgreementID: agreementID, Files: []Entry{}, CreatedAt: now, UpdatedAt: now}
	var hashes [][]byte
	for _, entry := range entries {
		if slices.Contains(JobFiles(), entry.Name()) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
			continue
		}
		hash, size, err := hashFile(path)
		if err != nil {
			return Manifest{}, fmt.Errorf("hash a delivered file: %w", err)
		}
		m.TotalSize += size
		if size > maxFileSize || m.TotalSize > maxJobSize {
			return Manifest{}, fmt.Errorf("%s does not fit: a delivery holds at most 100 MiB a file and 500 MiB in all", entry.Name())
		}
		m.Files, hashes = append(m.Files, Entry{entry.Name(), size, hexHash(hash)}), append(hashes, hash)
	}
	// Close to the daemon's locale order, without linking collation tables. No hash depends on it.
	slices.SortFunc(m.Files, func(a, b Entry) int {
		return cmp.Or(strings.Compare(foldCase(a.Name), foldCase(b.Name)), strings.Compare(b.Name, a.Name))
	})
	m.RootHash = rootOf(hashes)
	if err := m.write(filepath.Join(dir, ManifestName)); err != nil {
		return Manifest{}, fmt.Errorf("write the manifest: %w", err)
	}
	return m, nil
}

// write renames a new file into place, which replaces a link instead of following it.
func (m Manifest) write(path string) error {
	data, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	temporary := path + "." + rand.Text()
	if err := create(temporary, bytes.NewReader(append(data, '\n'))); err != nil {
		return err
	}
	if err := os.Rename(temporary, path); err != nil {
		return errors.Join(err, os.Remove(temporary))
	}
	return nil
}

func hashFile(path string) (hash []byte, size int64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	h := sha3.NewLegacyKeccak256()
	size, err = io.Copy(h, io.LimitReader(file, maxFileSize+1))
	return h.Sum(nil), size, err
}

func rootOf(hashes [][]byte) string {
	slices.SortFunc(hashes, bytes.Compare)
	return hexHash(keccak(slices.Concat(hashes...)))
}

// keccak is Ethereum's Keccak-256, which pads differently from SHA3-256.
func keccak(data []byte) []byte {
	h := sha3.NewLegacyKeccak256()
	h.Write(data)
	return h.Sum(nil)
}

func hexHash(hash []byte) string { return "0x" + hex.EncodeToString(hash) }
