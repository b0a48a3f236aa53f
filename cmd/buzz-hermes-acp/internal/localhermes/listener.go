package localhermes

import (
	"slices"
	"strconv"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/proc"
)

// kind is what a listening program does with a request.
type kind int

const (
	server    kind = iota // answers it
	tunnel                // sends it to another machine
	container             // passes it to a container, whose processes do not see this machine's files
	proxy                 // passes it to a server that may be anywhere
)

// kindOf goes by a program's name. Any other name counts as a server, which is the careful guess.
func kindOf(p proc.Process) kind {
	switch p.Name() {
	case "ssh", "sshd", "sshd-session", "dropbear", "dbclient", "kubectl", "cloudflared", "tailscaled", "tsh", "session-manager":
		return tunnel
	case "docker-proxy", "dockerd", "rootlesskit", "rootlessport", "conmon", "slirp4netns", "pasta", "pasta.avx2", "gvproxy", "com.docker.back":
		return container
	case "nginx", "caddy", "haproxy", "traefik", "envoy", "apache2", "httpd", "socat", "stunnel", "stunnel4":
		return proxy
	}
	return server
}

// listener is a listening socket, and what is known of the program behind it.
type listener struct {
	proc.Listener
	kind    kind
	process proc.Process // 0 if it was not found
	file    proc.File    // "" if the process's files cannot be seen
	home    *home        // nil unless it is a gateway whose files can be seen
	// contained says that the process is known for certain, and is in a container.
	contained bool
}

// isOpen reports whether the process is seen to hold the socket still, which is quicker than finding it again.
func (l listener) isOpen() bool { return l.file != "" && l.file.Target() == l.Target }

func (l listener) place() Place {
	switch l.kind {
	case tunnel:
		return Elsewhere
	case container, proxy:
		return Forwarded
	default:
		return Here
	}
}

func identify(socket proc.Listener, port int) listener {
	for p, file := range proc.Holders(socket.Target) {
		l := listener{Listener: socket, kind: kindOf(p), process: p, file: file, contained: p.IsContained()}
		if h, ok := homeOf(p); ok && l.kind == server {
			l.home = &h
		}
		return l
	}
	return guess(socket, port)
}

// guess chooses among the processes of the socket's user, when the one that holds it hides its files.
func guess(socket proc.Listener, port int) listener {
	l := listener{Listener: socket}
	for _, p := range proc.All() {
		if p.UID() != socket.UID || p.ShowsFiles() {
			continue
		}
		switch k := kindOf(p); {
		case k == container && slices.Contains(p.Args(), strconv.Itoa(port)):
			l.kind = container
			return l
		case isGateway(p):
			l.kind, l.process = server, p
		case l.process != 0:
		// Root nearly always runs an SSH server, so that says nothing about a socket of root's.
		case k == proxy, k == tunnel && socket.UID != 0:
			l.kind = k
		}
	}
	return l
}
