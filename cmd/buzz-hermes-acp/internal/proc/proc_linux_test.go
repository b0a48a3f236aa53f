package proc

import (
	"bufio"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"buzz-hermes-acp/runtime/check"
)

// startShell starts a shell under another name. It waits for its input, and has been loaded when this returns.
func startShell(t *testing.T, name string, files ...*os.File) (*exec.Cmd, Process) {
	path := filepath.Join(t.TempDir(), name)
	check.NoError(t, os.Symlink("/bin/sh", path))
	cmd := &exec.Cmd{Path: path, Args: []string{"sh", "-c", "echo; read line", "two words"}, Env: []string{"A=1=2", "B="}, ExtraFiles: files}
	check.Must(cmd.StdinPipe())
	out := check.Must(cmd.StdoutPipe())
	check.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // the test may have ended it
		_ = cmd.Wait()
	})
	check.Must(bufio.NewReader(out).ReadString('\n'))
	return cmd, Process(cmd.Process.Pid)
}

func TestAProcessIsDescribedWhateverItsName(t *testing.T) {
	const name = "a) Z (b" // looks like the state of a process that has ended
	cmd, p := startShell(t, name)
	check.Equal(t, "name", p.Name(), name)
	check.Equal(t, "arguments", p.Args(), cmd.Args)
	check.Equal(t, "environment", p.Environ(), cmd.Env)
	check.Equal(t, "parent", p.Parent(), Self())
	check.Equal(t, "user", p.UID(), os.Geteuid())
	check.Equal(t, "has our group", slices.Contains(p.Groups(), os.Getegid()), true)
	check.Equal(t, "is listed", slices.Contains(All(), p), true)
	check.Equal(t, "is contained", p.IsContained(), false)
	check.Matches(t, p.Start(), `^[0-9a-f-]{36}/[1-9][0-9]*$`)
}

func TestNothingIsKnownOfAProcessThatHasEnded(t *testing.T) {
	cmd, p := startShell(t, "sh")
	check.NoError(t, cmd.Process.Kill())
	_ = cmd.Wait() // it reports the kill
	check.Equal(t, "start", p.Start(), "")
	check.Equal(t, "parent", p.Parent(), 0)
	check.Equal(t, "user", p.UID(), -1)
	check.Equal(t, "shows its files", p.ShowsFiles(), false)
}

func TestHoldersTellReadersFromWriters(t *testing.T) {
	path := filepath.Join(check.Must(filepath.EvalSymlinks(t.TempDir())), "state")
	written, read := check.Must(os.Create(path)), check.Must(os.Open(path))
	_, writer := startShell(t, "sh", written)
	_, reader := startShell(t, "sh", read)
	written.Close()
	read.Close()
	writes := map[Process]bool{}
	for p, file := range Holders(path) {
		writes[p] = file.Writable()
	}
	check.Equal(t, "who writes", writes, map[Process]bool{writer: true, reader: false})
}

func TestAListenerIsFoundOnlyAtItsAddressAndWhileItListens(t *testing.T) {
	socket := check.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer socket.Close()
	at := netip.MustParseAddrPort(socket.Addr().String())
	found, ok := ListenerAt([]netip.Addr{at.Addr()}, at.Port())
	check.Equal(t, "found", ok, true)
	check.Equal(t, "its user", found.UID, os.Geteuid())
	var holders []Process
	for p := range Holders(found.Target) {
		holders = append(holders, p)
	}
	check.Equal(t, "its holders", holders, []Process{Self()})

	_, ok = ListenerAt([]netip.Addr{netip.MustParseAddr("127.0.0.2")}, at.Port())
	check.Equal(t, "found at another address", ok, false)
	socket.Close()
	_, ok = ListenerAt([]netip.Addr{at.Addr()}, at.Port())
	check.Equal(t, "found once it is closed", ok, false)
}

func TestMountsAreReadWithTheirEscapes(t *testing.T) {
	check.Equal(t, "mounts", ParseMounts("cut off\n36 35 98:0 /a\\040b /mnt/c\\134040 rw - ext4 /dev/root rw\n"),
		[]Mount{{Device: "98:0", Root: "/a b", Point: `/mnt/c\040`}})
}
