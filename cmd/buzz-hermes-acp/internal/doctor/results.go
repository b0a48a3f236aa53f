package doctor

import (
	"context"
	"sync"
	"time"

	"buzz-hermes-acp/runtime/secret"
)

// checkTimeout bounds each group of checks. The groups run side by side, so it is about all that a hang can cost.
const checkTimeout = 15 * time.Second

// results collects the lines of a report, with secrets masked. It is not safe for concurrent use.
type results struct {
	secrets secret.Set
	checks  []Check
}

func (r *results) add(name string, status Status, detail, fix string) {
	r.checks = append(r.checks, Check{name, status, r.secrets.Mask(detail), r.secrets.Mask(fix)})
}

// group is checks that depend on each other, and so run one after another.
type group func(ctx context.Context, out *results)

// sideBySide runs groups at the same time, and adds their results in the order given.
func (r *results) sideBySide(ctx context.Context, groups ...group) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var running sync.WaitGroup
	parts := make([]results, len(groups))
	for i, run := range groups {
		parts[i].secrets = r.secrets
		running.Go(func() { run(ctx, &parts[i]) })
	}
	running.Wait()
	for _, part := range parts {
		r.checks = append(r.checks, part.checks...)
	}
}
