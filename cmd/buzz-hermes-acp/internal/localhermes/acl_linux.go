package localhermes

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

const (
	// aclAttribute is the extended attribute that holds a file's ACL: a version, and then the entries.
	aclAttribute   = "system.posix_acl_access"
	aclVersionSize = 4
)

// readACL returns the entries of a file's ACL, or nil if it has none. That needs no right to read the file.
func readACL(path string) []aclEntry {
	size, err := unix.Getxattr(path, aclAttribute, nil)
	if err != nil {
		return nil
	}
	data := make([]byte, size)
	size, err = unix.Getxattr(path, aclAttribute, data)
	if err != nil || size < aclVersionSize {
		return nil
	}
	data = data[aclVersionSize:size]
	entries := make([]aclEntry, len(data)/binary.Size(aclEntry{}))
	_, _ = binary.Decode(data, binary.LittleEndian, entries) // there are enough bytes for that many
	return entries
}
