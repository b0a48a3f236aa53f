package localhermes

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/proc"
	"buzz-hermes-acp/runtime/nostr"
)

// User is the account that a Hermes runs as. On Windows, which has no such ids, ID is always -1.
type User struct {
	ID int
	// Groups are those of its process. If there are none, the account's are looked up.
	Groups []int
}

// Exposure returns how this Hermes's shell can read a key, which the files hold, or "" if no way is found.
func (h Hermes) Exposure(key *nostr.SecretKey, files []string) string {
	holdsKey := func(text string) bool {
		text = strings.ToLower(text)
		return strings.Contains(text, key.Hex()) || strings.Contains(text, key.Nsec())
	}
	var how string
	switch {
	case h.User == nil:
		return ""
	case h.User.ID == 0:
		return "it runs as root"
	case h.User.ID != os.Geteuid() && h.User.ID != os.Getuid():
		how = h.User.exposure(files, holdsKey)
	case h.InContainer():
		how = h.containerExposure(files)
	default:
		return "it runs as the same user as this program"
	}
	if how != "" {
		return how
	}
	if c := h.Config(); c != nil && holdsKey(fmt.Sprint(c.env)) {
		return "the key is in its own environment or .env"
	}
	return ""
}

// CanRead reports whether this Hermes's shell is known to be able to read a file.
func (h Hermes) CanRead(file string) bool {
	switch {
	case h.User == nil:
		return false
	case h.InContainer():
		return h.containerExposure([]string{file}) != ""
	}
	return h.User.ID == 0 || h.User.canRead(file)
}

// exposure returns how another user than ours can read a key, or "".
func (u *User) exposure(files []string, holdsKey func(string) bool) string {
	for _, file := range files {
		if u.canRead(file) {
			return "its user can read " + file
		}
	}
	for _, p := range proc.Ancestors() {
		if slices.ContainsFunc(p.Args(), holdsKey) {
			return fmt.Sprintf("the key is on the command line of process %d, which every user can read", p)
		} else if p.UID() == u.ID && slices.ContainsFunc(p.Environ(), holdsKey) {
			return fmt.Sprintf("the key is in the environment of process %d, which belongs to its user", p)
		}
	}
	return ""
}

// OwnerOf returns the user to whom a file belongs.
func OwnerOf(path string) (uid int, ok bool) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, false
	}
	uid, _ = Ownership(info)
	return uid, true
}
