//go:build unix

package exchange

import (
	"io/fs"
	"syscall"
)

// hasOtherNames reports whether a file is one of several hard links.
func hasOtherNames(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && stat.Nlink > 1
}
