package hermestest

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"buzz-hermes-acp/runtime/llmapi/llmtest"
)

// Profiles are the profiles that a gateway serves beside its own, each under /p/NAME/.
type Profiles struct {
	byName map[string]*Server
	off    atomic.Bool
}

// startProfiles makes the profiles of a gateway that has its URL.
func startProfiles(gateway *Server) {
	gateway.Profiles.off.Store(gateway.opts.NoMultiplexing)
	for name, opts := range gateway.opts.Profiles {
		opts.Generation = gateway.gen
		profile := newServer(opts)
		profile.name, profile.url, profile.gatewayKey, profile.threads = name, gateway.url+"/p/"+name, gateway.Key(), gateway.threads
		gateway.Profiles.byName[name] = profile
	}
}

// Get returns a profile, or nil. It has its own URL, key, script, sessions, requests and faults.
// It lives in the gateway's process, so only the gateway can be closed, killed or restarted.
func (p *Profiles) Get(name string) *Server { return p.byName[name] }

// SetMultiplexing changes [Options.NoMultiplexing] at once. A real Hermes needs a restart for that.
func (p *Profiles) SetMultiplexing(on bool) { p.off.Store(!on) }

// withProfiles returns a gateway and its profiles.
func withProfiles(gateway *Server) []*Server {
	return slices.AppendSeq([]*Server{gateway}, maps.Values(gateway.Profiles.byName))
}

// gatewayHandler gives each request to the profile that its path names, without the prefix.
func gatewayHandler(gateway *Server) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rest, prefixed := strings.CutPrefix(r.URL.Path, "/p/")
		if !prefixed {
			gateway.serve(w, r)
			return
		}
		name, _, _ := strings.Cut(rest, "/")
		var gen Generation
		gateway.locked(func() { gen = gateway.gen })
		target, off := gateway.Profiles.Get(name), gateway.Profiles.off.Load()
		if name == "default" || off && gen != Durable {
			target = gateway
		} else if off || target == nil {
			response{Status: http.StatusNotFound, Body: llmtest.Object{"error": "Unknown or unconfigured profile"}}.Write(w)
			return
		}
		http.StripPrefix("/p/"+name, http.HandlerFunc(target.serve)).ServeHTTP(w, r)
	})
}
