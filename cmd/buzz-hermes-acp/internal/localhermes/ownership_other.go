//go:build !unix

package localhermes

import (
	"io/fs"
	"os"
)

// ownership takes every file for this user's own, since the system has no user ids.
// Ownership returns the user and the group to which a file belongs.
func Ownership(fs.FileInfo) (uid, gid int) { return os.Geteuid(), os.Getegid() }
