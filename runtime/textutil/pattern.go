package textutil

import (
	"regexp"
	"sync"
)

// Pattern returns a regular expression that is compiled on first use. Compiling ours at start-up
// would allocate enough to set off a garbage collection, which costs an idle process 2 MiB.
func Pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}
