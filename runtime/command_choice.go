package runtime

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/store"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// defaultEffort takes a conversation's choice of effort back.
	defaultEffort = "default"
	maxModelName  = 200
)

// choiceIn returns the model and effort that a conversation's next turn asks for.
func (c commands) choiceIn(conv store.Conversation, in invocation) Choice {
	return Choice{Model: conv.Model, Effort: conv.Effort}.or(in.Choice).or(c.rt.opts.Choice)
}

func (c commands) update(in invocation, change func(*store.Conversation)) error {
	return c.rt.opts.Store.Write(func(tx *store.Tx) { store.ConversationsIn(tx).Update(in.Conversation, change) })
}

func (c commands) model(ctx context.Context, in invocation) (string, error) {
	if in.Arg != "" {
		if err := c.rt.Models.check(ctx, Choice{Model: in.Arg}); err != nil {
			return "", err
		}
		err := c.update(in, func(conv *store.Conversation) { conv.Model = in.Arg })
		return fmt.Sprintf("This conversation now uses the model %.100q.", in.Arg), err
	}
	conv, _, err := c.rt.conversation(in.Conversation)
	if err != nil {
		return "", err
	}
	catalog, problem := c.rt.Models.fetch(ctx)
	choose := fmt.Sprintf("Choose with `/model NAME` from: %s.", nameSome(catalog.modelIDs()))
	return sentences(c.describeModel(ctx, conv, in, catalog), choose, explainIfAny(problem)), nil
}

// describeModel names the model as its provider does, and beside it any other name by which it was chosen.
func (c commands) describeModel(ctx context.Context, conv store.Conversation, in invocation, catalog Catalog) string {
	chosen := c.choiceIn(conv, in).Model
	if chosen == "" && catalog.NoDefault {
		return "No model is chosen."
	}
	name := cmp.Or(chosen, catalog.DefaultModel(), "the default")
	reporter, reports := c.rt.opts.Backend.(Reporter)
	if !reports {
		return fmt.Sprintf("The model is %s.", name)
	}
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	actual, err := reporter.RealModel(ctx, conv.Session, chosen)
	if err != nil {
		c.rt.opts.Log.Debug("cannot learn the model's real name", "err", err)
	}
	actual = textutil.OneLine(actual, maxModelName)
	switch {
	case actual == "" && chosen == "":
		return "The model is Hermes's default, whose name Hermes has not told me."
	case actual == "", actual == chosen:
		return fmt.Sprintf("The model is %s.", name)
	case chosen == "":
		return fmt.Sprintf("The model is %s, Hermes's default.", actual)
	default:
		return fmt.Sprintf("The model is %s (%s).", chosen, actual)
	}
}

func (c commands) reasoning(ctx context.Context, in invocation) (string, error) {
	effort := strings.ToLower(in.Arg)
	conv, _, err := c.rt.conversation(in.Conversation)
	if err != nil {
		return "", err
	}
	catalog, problem := c.rt.Models.fetch(ctx)
	switch {
	case len(catalog.Efforts) == 0:
		reason := c.whyNoEffort(problem)
		if effort == "" {
			return reason, nil
		}
		return "", Failf(ErrBadCommand, "Nothing was changed. %s", reason)
	case effort == "":
		return fmt.Sprintf("The reasoning effort is %s. Choose with `/reasoning EFFORT` from: %s, %s.",
			cmp.Or(c.choiceIn(conv, in).Effort, "Hermes's default"), nameSome(catalog.Efforts), defaultEffort), nil
	case effort == defaultEffort:
		return "This conversation now uses the default reasoning effort.", c.update(in, func(conv *store.Conversation) { conv.Effort = "" })
	}
	if err := catalog.check(Choice{Effort: effort}); err != nil {
		return "", err
	}
	err = c.update(in, func(conv *store.Conversation) { conv.Effort = effort })
	return fmt.Sprintf("This conversation now asks for the reasoning effort %q. A model that has no such setting ignores it.", effort), err
}

// whyNoEffort explains a catalog without efforts. Problem is the error with which that came, if any.
func (c commands) whyNoEffort(problem error) string {
	_, isHermes := c.rt.opts.Backend.(Reporter)
	switch {
	case !isHermes:
		return "I send no reasoning effort to a direct provider, so the model's own default applies."
	case problem != nil:
		return "I cannot tell whether Hermes takes a reasoning effort. " + Explain(problem)
	default:
		return "This Hermes ignores a reasoning effort that is sent with a request. It uses `agent.reasoning_effort` in its config.yaml for every conversation."
	}
}

// describeEffort names the effort that was chosen, if the backend honours it, and is otherwise "".
func (c commands) describeEffort(conv store.Conversation, in invocation, catalog Catalog) string {
	if effort := c.choiceIn(conv, in).Effort; slices.Contains(catalog.Efforts, effort) {
		return fmt.Sprintf("The reasoning effort is %s.", effort)
	}
	return ""
}
