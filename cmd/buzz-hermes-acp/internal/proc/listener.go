package proc

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Listener is a listening TCP socket.
type Listener struct {
	UID int
	// Target is the socket's name among a process's files.
	Target string
}

// ListenerAt finds the socket that takes connections to a port at one of some local addresses.
func ListenerAt(addrs []netip.Addr, port uint16) (found Listener, ok bool) {
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		for bound, listener := range listeners(table) {
			switch addr := bound.Addr(); {
			case bound.Port() != port:
			case slices.Contains(addrs, addr):
				return listener, true
			case addr.IsUnspecified() && !ok && (addr.Is6() || slices.ContainsFunc(addrs, netip.Addr.Is4)):
				found, ok = listener, true
			}
		}
	}
	return found, ok
}

// listeners reads one of the kernel's socket tables, in which the listening sockets come first.
func listeners(table string) map[netip.AddrPort]Listener {
	const local, state, owner, inode, listening = 1, 3, 7, 9, "0A"
	file, err := os.Open(table)
	if err != nil {
		return nil
	}
	defer file.Close()
	found, lines := map[netip.AddrPort]Listener{}, bufio.NewScanner(file)
	lines.Scan() // the headings
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) <= inode || fields[state] != listening {
			break
		}
		uid, _ := strconv.Atoi(fields[owner])
		found[parseAddress(fields[local])] = Listener{UID: uid, Target: "socket:[" + fields[inode] + "]"}
	}
	return found
}

// parseAddress reads ADDRESS:PORT in hex, where each 32 bits of the address are in the machine's byte order.
func parseAddress(text string) netip.AddrPort {
	addrText, portText, _ := strings.Cut(text, ":")
	raw, _ := hex.DecodeString(addrText)
	for i := 0; i+4 <= len(raw); i += 4 {
		binary.NativeEndian.PutUint32(raw[i:], binary.BigEndian.Uint32(raw[i:]))
	}
	addr, _ := netip.AddrFromSlice(raw)
	port, _ := strconv.ParseUint(portText, 16, 16)
	return netip.AddrPortFrom(addr.Unmap(), uint16(port))
}
