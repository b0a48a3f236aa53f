package hermes

import (
	"path"
	"strings"
)

// SplitProfile splits a normalised URL into the gateway's own URL and the profile that follows /p/, which is "" if there is none.
func SplitProfile(url string) (gateway, profile string) {
	dir, name := path.Split(url)
	if gateway, ok := strings.CutSuffix(dir, "/p/"); ok && !strings.HasSuffix(gateway, "/") { // not a host called p
		return gateway, name
	}
	return url, ""
}
