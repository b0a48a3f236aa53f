package main

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
)

var (
	// described matches a tag, perhaps of a pre-release, and then perhaps the commits since it.
	described = regexp.MustCompile(`^v?(\d+(?:\.\d+)+)(?:-(.+?))??(?:-(\d+-g[0-9a-f]+))?$`)
	// separators are what a version may not hold, in a .deb or in an .rpm.
	separators = regexp.MustCompile(`[^A-Za-z0-9]+`)
)

// packageVersion turns what `git describe` says into a version that dpkg and rpm both accept, and that
// both sort as the history goes: 1.2.0~rc1, 1.2.0, 1.2.0+3.gabc1234, 1.2.1.
func packageVersion(description string, commits int) string {
	dotted := func(text string) string { return strings.Trim(separators.ReplaceAllString(text, "."), ".") }
	clean, dirty := strings.CutSuffix(description, "-dirty")
	parts := described.FindStringSubmatch(clean)
	if parts == nil {
		return "0.0.0+" + dotted(fmt.Sprint(commits, ".", description))
	}
	version, preRelease, later := parts[1], parts[2], parts[3]
	if preRelease != "" {
		version += "~" + dotted(preRelease)
	}
	if dirty {
		later = cmp.Or(later, "0") + ".dirty"
	}
	if later != "" {
		version += "+" + dotted(later)
	}
	return version
}
