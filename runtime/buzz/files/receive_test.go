package files

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"buzz-hermes-acp/runtime/buzz/buzztest"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/exchange"
	"buzz-hermes-acp/runtime/nostr"
	"buzz-hermes-acp/runtime/relay"
	"buzz-hermes-acp/runtime/relay/relaytest"
)

var savedPath = regexp.MustCompile("is saved at `([^`]+)`")

// readUnderFault reads a message that has some files, while the relay's first calls fail. It also counts the calls.
func readUnderFault(env *buzztest.Env, dir string, fault relaytest.Fault, failures int, files ...string) (Contents, int) {
	var blobs []relay.Blob
	for _, content := range files {
		blobs = append(blobs, env.Relay.PutBlob([]byte(content)))
	}
	var calls atomic.Int64
	env.Relay.SetFault(func(relaytest.Call) relaytest.Fault {
		if int(calls.Add(1)) > failures {
			return relaytest.Fault{}
		}
		return fault
	})
	carrier := &Carrier{Relay: env.Client, Exchange: exchange.Exchange{Store: exchange.NewDir(dir)}, Mask: env.Signer.Mask, Log: env.Log}
	contents := carrier.Read(context.Background(), "c", []nostr.Event{messageWith(env, blobs...)}, Background{})
	return contents, int(calls.Load())
}

func TestAFileArrivesWholeAfterABriefFault(t *testing.T) {
	for name, fault := range map[string]relaytest.Fault{
		"no answer": {Drop: true}, "a cut": {CutBody: true}, "an error": {Status: http.StatusInternalServerError},
		"a proxy's page": {ProxyStatus: http.StatusBadGateway}, "a quota": {Status: http.StatusTooManyRequests, Refuse: "rate-limited: retry in 2s"},
	} {
		for _, size := range []int{10, 2 * maxTextFileIn} { // the larger is saved as it arrives
			t.Run(fmt.Sprint(name, " ", size), func(t *testing.T) {
				dir, file := t.TempDir(), strings.Repeat("x", size)
				buzztest.Run(t, func(env *buzztest.Env) {
					got, _ := readUnderFault(env, dir, fault, 3, file)
					check.Equal(env.T, "notes", got.Notes, nil)
					saved := savedPath.FindStringSubmatch(got.Paragraphs[0])
					check.Equal(env.T, "the file is whole", saved != nil && string(check.Must(os.ReadFile(saved[1]))) == file, true)
				})
			})
		}
	}
}

func TestALastingFaultDelaysATurnForOneFileOnly(t *testing.T) {
	for wantCalls, fault := range map[int]relaytest.Fault{
		downloadAttempts + 2: {Status: http.StatusInternalServerError}, 3: {Status: http.StatusNotFound, Refuse: "not found"},
	} {
		dir := t.TempDir()
		buzztest.Run(t, func(env *buzztest.Env) {
			got, calls := readUnderFault(env, dir, fault, 100, "a", "b", "c")
			check.Equal(env.T, "notes and calls", []int{len(got.Notes), calls}, []int{3, wantCalls})
		})
	}
}
