package localhermes

import (
	"fmt"
	"net"
	"testing"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/proc"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/nostr"
)

func TestAContainerReachesOnlyWhatItMounts(t *testing.T) {
	const key, overlay = "/home/ann b/.config/agent/key", "1 0 0:50 / / rw - overlay overlay rw\n"
	ours := proc.ParseMounts("1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 8:2 /homes /home rw - btrfs /dev/sda2 rw\n")
	for mounts, want := range map[string]bool{
		overlay + `2 1 8:2 /homes/ann\040b/.hermes /opt/data rw`:      false,
		overlay + `2 1 8:2 /homes/ann\040b/.conf /opt/data rw`:        false,
		overlay + `2 1 8:1 / /host rw`:                                false, // the homes are on another disk
		overlay + `2 1 8:2 /homes/ann\040b /opt/data ro`:              true,
		overlay + `2 1 8:2 / /mnt rw`:                                 true,
		overlay + `2 1 8:2 /homes/ann\040b/.config/agent/key /key ro`: true,
		"": true, // its mounts cannot be read
	} {
		check.Equal(t, mounts, isMounted(key, ours, proc.ParseMounts(mounts)), want)
	}
	check.Equal(t, "without our own mounts", isMounted(key, nil, proc.ParseMounts(overlay)), true)
}

func TestAProcessWithOurOwnMountsReachesTheKey(t *testing.T) {
	check.Equal(t, "contained", proc.Self().IsContained(), false)
	file := t.TempDir()
	check.Contains(t, Hermes{contained: proc.Self()}.containerExposure([]string{file}), "can reach", file)
}

func TestAContainerThatRestartsIsNotTakenForTheOwnerOfItsFiles(t *testing.T) {
	socket, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check.NoError(t, err)
	port := socket.Addr().(*net.TCPAddr).Port
	socket.Close()
	ours := newHome(t, files{".env": fmt.Sprint("API_SERVER_KEY=ours\nAPI_SERVER_PORT=", port)})
	for last, exposed := range map[listener]bool{{}: true, {kind: container}: false, {contained: true}: false} {
		f := &Finder{URL: fmt.Sprint("http://127.0.0.1:", port), Key: "ours", Env: ours, listener: last}
		check.Equal(t, fmt.Sprint(last), f.Find().Exposure(nostr.GenerateKey(), nil) != "", exposed)
	}
}
