// Package localhermes finds out whether the configured Hermes runs on this machine, as which user,
// and with what configuration. It goes by files and by /proc.
package localhermes

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"net/url"
	"os/user"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/proc"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/hermes"
)

const (
	// DefaultPort is where Hermes's API server listens unless told otherwise.
	DefaultPort = 8642
	// SeesListeners says whether this system shows who listens on a port.
	SeesListeners = runtime.GOOS == "linux"
	// lookupTimeout bounds the lookup of the URL's host, and addressTTL is how long its result is kept.
	lookupTimeout = 2 * time.Second
	addressTTL    = time.Minute
)

// Place is where the server at a URL runs.
type Place int

// The places.
const (
	// Elsewhere is another machine, also if it is reached through a tunnel that begins on this one.
	Elsewhere Place = iota
	// Unseen means that the URL names this machine, and no socket is seen to listen there. Hermes is
	// down, or the system does not show sockets.
	Unseen
	// Forwarded means that a proxy or a container's runtime listens, and passes requests on.
	Forwarded
	// Here means that Hermes listens, or a program that cannot be told from it.
	Here
)

// Hermes is what is known of the server at a URL.
type Hermes struct {
	Place Place
	// User is who it runs as, or will when it starts. It is nil if that is no known user of this machine.
	User *User

	home    *home // nil if its files were not found
	profile string
	process proc.Process // 0 if it was not found
	// contained is its process, if that is in a container that shares this machine's network.
	contained proc.Process
}

// Config reads the configuration afresh. It returns nil if that cannot be found or read.
func (h Hermes) Config() *Config {
	if h.home == nil {
		return nil
	}
	if c := h.home.config(h.profile); !c.Unreadable {
		return c
	}
	return nil
}

// IsBehindPort reports whether Hermes is reached only through a port that is passed on, as that of a container is.
func (h Hermes) IsBehindPort() bool { return h.Place == Forwarded && h.process == 0 }

// Finder looks for the Hermes at one URL. It is safe for concurrent use.
type Finder struct {
	// URL and Key are those of the API server, and Env is our own environment.
	URL, Key string
	Env      settings.Values
	// AskPID, if set, returns the process id that the server reports, or 0. It is seldom called.
	AskPID func() int

	mu         sync.Mutex
	addrs      []netip.Addr // those of the URL's host that are this machine's
	resolvedAt time.Time
	listener   listener // the one found last
	behind     *runningGateway
	searchedAt time.Time
}

// Find returns what is true now, since Hermes may start, stop or move at any time.
func (f *Finder) Find() Hermes {
	u, err := url.Parse(f.URL)
	if err != nil {
		return Hermes{}
	}
	port := Port(u)
	l, place := f.listenerAt(u.Hostname(), port)
	h := Hermes{Place: place}
	if place == Elsewhere {
		return h
	}
	_, h.profile = hermes.SplitProfile(f.URL)
	if place == Here {
		h.User, h.process = &User{ID: l.UID, Groups: l.process.Groups()}, l.process
		if l.contained {
			h.contained = l.process
		}
	}
	h.home = l.home
	if h.home != nil {
		return h
	}
	if place != Unseen && l.kind != container {
		if g := f.gatewayBehind(); g != nil {
			h.home, h.User = &g.home, &User{ID: g.process.UID(), Groups: g.process.Groups()}
			h.process = g.process
			return h
		}
	}
	for _, candidate := range f.homes(h.User) {
		owner, ok := OwnerOf(candidate.dir)
		if !ok || h.User != nil && h.User.ID != owner || !candidate.serves(port, f.Key) {
			continue
		}
		h.home = &candidate
		if h.User == nil && l.kind != container {
			h.User = &User{ID: owner}
		}
		break
	}
	return h
}

// homes returns where a Hermes may keep its files, if its process does not show that.
func (f *Finder) homes(runsAs *User) []home {
	homes := []home{ownHome(f.Env), homeFor(f.Env, "", "")}
	if runsAs == nil {
		return homes
	}
	if account, err := user.LookupId(strconv.Itoa(runsAs.ID)); err == nil {
		homes = append(homes, homeFor(settings.Values{"HOME": account.HomeDir}, "", ""))
	}
	return homes
}

func (f *Finder) listenerAt(host string, port int) (listener, Place) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.resolvedAt) > addressTTL {
		f.addrs, f.resolvedAt = localAddresses(host), time.Now()
	}
	if len(f.addrs) == 0 {
		return listener{}, Elsewhere
	}
	if !f.listener.isOpen() {
		socket, ok := proc.ListenerAt(f.addrs, uint16(port))
		if !ok && (f.listener.contained || f.listener.kind == container) {
			return listener{kind: container}, Unseen // the container that was here may be restarting
		} else if !ok {
			return listener{}, Unseen
		}
		if socket != f.listener.Listener {
			f.listener = identify(socket, port)
		}
	}
	return f.listener, f.listener.place()
}

// Port returns a URL's port, or that of its scheme.
func Port(u *url.URL) int {
	port, _ := net.LookupPort("tcp", cmp.Or(u.Port(), u.Scheme))
	return port
}

// localAddresses returns those addresses of a host that belong to this machine.
func localAddresses(host string) []netip.Addr {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	addrs, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // a host that is not found is not this one
	var local []netip.Addr
	for _, addr := range addrs {
		switch addr = addr.Unmap().WithZone(""); {
		case addr.IsUnspecified():
			local = append(local, netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback())
		case addr.IsLoopback(), isInterfaceAddress(addr):
			local = append(local, addr)
		}
	}
	return local
}

func isInterfaceAddress(addr netip.Addr) bool {
	own, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		prefix, err := netip.ParsePrefix(a.String())
		return err == nil && prefix.Addr() == addr
	})
}
