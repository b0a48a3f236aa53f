package localhermes

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

// setACL gives a file a mode, whose group bits are the mask, and an ACL. The entries must be in the order of their tags.
func setACL(t *testing.T, path string, mode fs.FileMode, entries []aclEntry) {
	const owner, mask, others, version = 0x01, 0x10, 0x20, 2
	check.NoError(t, os.Chmod(path, mode))
	if entries == nil {
		return
	}
	all := slices.Concat([]aclEntry{{Tag: owner, Access: 7}}, entries, []aclEntry{{Tag: mask, Access: uint16(mode >> 3 & 7)}, {Tag: others, Access: uint16(mode & 7)}})
	data := check.Must(binary.Append(binary.LittleEndian.AppendUint32(nil, version), binary.LittleEndian, all))
	err := unix.Setxattr(path, aclAttribute, data, 0)
	if errors.Is(err, unix.ENOTSUP) {
		t.Skip("the temporary directory's file system has no ACLs")
	}
	check.NoError(t, err)
}

func TestAnACLOnTheKeyOrItsDirectoryDecidesWhoCanReadIt(t *testing.T) {
	const uid, gid = 54321, 54322
	hermes := Hermes{User: &User{ID: uid, Groups: []int{gid, os.Getegid()}}}
	noGroup, group := aclEntry{Tag: aclOwningGroup}, aclEntry{Tag: aclOwningGroup, Access: 5}
	its := func(access uint16) aclEntry { return aclEntry{aclUser, access, uid} }
	for name, c := range map[string]struct {
		mode     fs.FileMode
		entries  []aclEntry
		readable bool
	}{
		"no ACL, and private":         {0o700, nil, false},
		"no ACL, and the group's":     {0o750, nil, true},
		"its user is let in":          {0o750, []aclEntry{its(5), noGroup}, true},
		"one of its groups is let in": {0o750, []aclEntry{noGroup, {aclGroup, 5, gid}}, true},
		"another user is let in":      {0o750, []aclEntry{{aclUser, 5, uid + 1}, noGroup}, false},
		"another group is let in":     {0o750, []aclEntry{noGroup, {aclGroup, 5, gid + 1}}, false},
		"the mask takes it back":      {0o720, []aclEntry{its(5), noGroup}, false},
		"an empty mask takes it back": {0o700, []aclEntry{its(5), noGroup}, false},
		"its user is shut out":        {0o755, []aclEntry{its(0), group}, false},
		"only one group is shut out":  {0o750, []aclEntry{group, {aclGroup, 0, gid}}, true},
		"all its groups are shut out": {0o755, []aclEntry{noGroup, {aclGroup, 0, gid}}, false},
	} {
		for _, target := range []string{"key", "."} {
			t.Run(name+", on "+target, func(t *testing.T) {
				dir := t.TempDir()
				key := filepath.Join(dir, "key")
				check.NoError(t, os.WriteFile(key, nil, 0o600))
				for _, open := range []string{filepath.Dir(dir), dir, key} {
					setACL(t, open, 0o755, nil)
				}
				setACL(t, filepath.Join(dir, target), c.mode, c.entries)
				check.Equal(t, "exposed", hermes.Exposure(nostr.GenerateKey(), []string{key}) != "", c.readable)
				if os.Geteuid() == 0 { // the kernel can then be asked too
					read := exec.CommandContext(t.Context(), "cat", key)
					read.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: gid, Groups: []uint32{uint32(os.Getegid())}}}
					check.Equal(t, "the kernel lets it read", read.Run() == nil, c.readable)
				}
			})
		}
	}
}
