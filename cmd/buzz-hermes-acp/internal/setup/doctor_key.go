package setup

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strconv"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

func (d *doctor) checkKeyPrivacy(s settings.Buzz) {
	const name, fix = "key", "set the agent up as a service, which has a user and a key of its own: `sudo " + settings.Program +
		" init --systemd /etc/systemd/system/" + settings.Program + ".service`"
	port, local := localPort(d.app.Core.HermesURL)
	holder := s.File
	if holder == "" && d.app.Source.Saved[settings.PrivateKey]+d.app.Source.Saved[settings.NostrKey] != "" {
		holder = d.app.Source.File
	}
	// Windows has no user ids, and its permissions are not mode bits.
	if info, err := os.Stat(holder); err == nil && os.Geteuid() >= 0 && info.Mode().Perm()&0o044 != 0 {
		d.add(name, warned, "other users can read the key in "+holder, "chmod 600 "+holder)
		return
	}
	uid, known := listenerUID(port)
	switch {
	case d.app.Core.Provider != nil || !local:
		d.add(name, passed, "Hermes does not run on this machine", "")
	case !known:
		d.add(name, warned, "if Hermes runs as this user, its shell can read the key", fix)
	case uid == 0 || uid == os.Geteuid():
		d.add(name, warned, fmt.Sprintf("Hermes runs as user %d, so its shell can read the key", uid), fix+"; Hermes must not run as root")
	default:
		d.add(name, passed, "Hermes runs as another user", "")
	}
}

// localPort returns the port of a URL, and whether it names this machine.
func localPort(rawURL string) (int, bool) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return 0, false
	}
	port, _ := net.LookupPort("tcp", cmp.Or(u.Port(), u.Scheme))
	addr, _ := netip.ParseAddr(u.Hostname())
	return port, addr.IsLoopback() || addr.IsUnspecified() || u.Hostname() == "localhost"
}

// listenerUID finds who listens on a TCP port, where Linux's socket tables say.
func listenerUID(port int) (int, bool) {
	const local, state, owner, listening = 1, 3, 7, "0A"
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		text, _ := os.ReadFile(table)
		for line := range strings.Lines(string(text)) {
			if f := strings.Fields(line); len(f) > owner && f[state] == listening && strings.HasSuffix(f[local], fmt.Sprintf(":%04X", port)) {
				uid, err := strconv.Atoi(f[owner])
				return uid, err == nil
			}
		}
	}
	return 0, false
}
