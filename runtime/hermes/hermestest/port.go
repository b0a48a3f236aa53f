package hermestest

import (
	"errors"
	"net"
	"runtime"
)

// HoldPort keeps the port of a new listener from going to a socket that asks for any port, such as another
// test's server, even once the listener is closed. Connections are then refused, and a server that names the
// port can listen there. The hold is a connection that stays open until release. Only Linux is known to work
// so; elsewhere, nothing is held.
func HoldPort(listener net.Listener) (release func(), err error) {
	if runtime.GOOS != "linux" {
		return func() {}, nil
	}
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return nil, err
	}
	server, err := listener.Accept()
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return func() { _, _ = client.Close(), server.Close() }, nil
}
