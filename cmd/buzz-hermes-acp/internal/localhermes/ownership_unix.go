//go:build unix

package localhermes

import (
	"io/fs"
	"syscall"
)

// Ownership returns the user and the group to which a file belongs.
func Ownership(info fs.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}
