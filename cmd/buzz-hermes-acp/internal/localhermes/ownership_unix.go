//go:build unix

package localhermes

import (
	"io/fs"
	"syscall"
)

func ownership(info fs.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}
