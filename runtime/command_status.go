package runtime

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"buzz-hermes-acp/runtime/store"
)

func (c commands) status(ctx context.Context, in invocation) (string, error) {
	awaited, err := c.rt.FollowUps.List(ctx, in.Conversation)
	if err != nil {
		return "", err
	}
	var conv store.Conversation
	work := nothingRuns
	if len(awaited) > 0 {
		work = "No turn is running."
	}
	if err := c.rt.opts.Store.Read(func(tx *store.Tx) {
		conv, _ = store.ConversationsIn(tx).Get(in.Conversation)
		open, running := store.TurnsIn(tx).Get(in.Conversation)
		if running && open.Stop == store.NoStop {
			work = fmt.Sprintf("A turn has been running for %s.", time.Since(open.StartedAt.Time()).Round(time.Second))
		}
	}); err != nil {
		return "", err
	}
	catalog, problem := c.rt.Models.fetch(ctx)
	return sentences(c.describeModel(ctx, conv, in, catalog), c.describeEffort(conv, in, catalog), work, describeAwaited(awaited), explainIfAny(problem)), nil
}

// sentences joins the parts of a reply that are not empty.
func sentences(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ")
}

func explainIfAny(err error) string {
	if err == nil {
		return ""
	}
	return Explain(err)
}
