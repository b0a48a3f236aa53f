//go:build !unix

package localhermes

import (
	"io/fs"
	"os"
)

// ownership takes every file for this user's own, since the system has no user ids.
func ownership(fs.FileInfo) (uid, gid int) { return os.Geteuid(), os.Getegid() }
