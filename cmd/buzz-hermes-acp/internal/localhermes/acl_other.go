//go:build !linux

package localhermes

// readACL finds nothing, since macOS and Windows have no POSIX ACLs.
func readACL(string) []aclEntry { return nil }
