//go:build !unix

package exchange

import "io/fs"

// hasOtherNames is false, since a file's description has no count of its links here.
func hasOtherNames(fs.FileInfo) bool { return false }
