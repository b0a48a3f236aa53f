package localhermes

import (
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
)

// aclEntry is one entry of a POSIX access control list, laid out as Linux stores it.
type aclEntry struct {
	Tag    uint16
	Access uint16 // three bits, as in a mode
	ID     uint32 // of the user or group that it names
}

// The tags that we read. The entries for the owner, the mask and others repeat the mode bits.
const (
	aclUser        = 0x02
	aclOwningGroup = 0x04
	aclGroup       = 0x08
)

// canRead goes by the mode bits and the ACLs of a file and of the directories above it.
func (u *User) canRead(file string) bool { return u.canReach(0o4, file) }

// CanUseSocket reports whether the mode bits and ACLs let the user connect to a socket, and read the file with its token.
func (u *User) CanUseSocket(socket, token string) bool {
	return u.canReach(0o2, socket) && u.canRead(token)
}

// CanEnter reports whether the mode bits and ACLs let the user open what is in a directory.
func (u *User) CanEnter(dir string) bool { return u.ID <= 0 || u.canReach(0o1, dir) }

// CanReplace returns the file or directory through which a user other than root can put another file at an absolute
// path, or "" if there is none.
func (u *User) CanReplace(file string) string {
	const write fs.FileMode = 0o2
	target, _ := filepath.EvalSymlinks(file) // a file that is missing has only the directories above it
	for _, path := range []string{file, target} {
		for ; u.ID > 0 && path != filepath.Dir(path); path = filepath.Dir(path) {
			info, err := os.Stat(path)
			if err != nil {
				continue
			}
			// In a sticky directory, others can replace only what they own.
			if uid, _ := Ownership(info); uid == u.ID || info.Mode()&fs.ModeSticky == 0 && u.may(write, path) {
				return path
			}
		}
	}
	return ""
}

func (u *User) canReach(access fs.FileMode, file string) bool {
	const search fs.FileMode = 0o1
	path, err := filepath.EvalSymlinks(file)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil || !u.may(access, path) {
		return false
	}
	for path != filepath.Dir(path) {
		path = filepath.Dir(path)
		if !u.may(search, path) {
			return false
		}
	}
	return true
}

func (u *User) may(access fs.FileMode, path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	uid, gid := Ownership(info)
	if uid == u.ID { // an owner can change the mode
		return true
	}
	// With an ACL, the group's bits are the most that its entries grant. Linux ignores it if they are all off.
	mask, entries := info.Mode()>>3&0o7, readACL(path)
	if mask == 0 || len(entries) == 0 {
		entries = []aclEntry{{Tag: aclOwningGroup, Access: uint16(mask)}}
	}
	granted, named := u.grantedBy(entries, gid)
	if named {
		return granted&mask&access != 0
	}
	return info.Mode()&access != 0
}

// grantedBy returns what an ACL grants the user, and whether it names the user or any of the user's groups.
// The user's own entry wins over those of groups.
func (u *User) grantedBy(entries []aclEntry, owningGroup int) (granted fs.FileMode, named bool) {
	for _, e := range entries {
		switch {
		case e.Tag == aclUser && int(e.ID) == u.ID:
			return fs.FileMode(e.Access), true
		case e.Tag == aclOwningGroup && u.inGroup(owningGroup), e.Tag == aclGroup && u.inGroup(int(e.ID)):
			granted, named = granted|fs.FileMode(e.Access), true
		}
	}
	return granted, named
}

func (u *User) inGroup(gid int) bool {
	if len(u.Groups) > 0 {
		return slices.Contains(u.Groups, gid)
	}
	account, err := user.LookupId(strconv.Itoa(u.ID))
	if err != nil {
		return false
	}
	groups, _ := account.GroupIds()
	return slices.Contains(groups, strconv.Itoa(gid))
}
