package runtime

import (
	"cmp"
	"context"
	"fmt"

	"buzz-hermes-acp/runtime/store"
)

// choiceIn returns the model and effort that a conversation's next turn asks for.
func (c commands) choiceIn(conv store.Conversation, in invocation) Choice {
	return Choice{Model: conv.Model, Effort: conv.Effort}.or(in.Choice).or(c.rt.opts.Choice)
}

func (c commands) conversation(in invocation) (conv store.Conversation, err error) {
	err = c.rt.opts.Store.Read(func(tx *store.Tx) { conv, _ = tx.Conversation(in.Conversation) })
	return conv, err
}

func (c commands) update(in invocation, change func(*store.Conversation)) error {
	return c.rt.opts.Store.Write(func(tx *store.Tx) { tx.UpdateConversation(in.Conversation, change) })
}

func (c commands) model(ctx context.Context, in invocation) (string, error) {
	if in.Arg != "" {
		if err := c.rt.checkChoice(ctx, Choice{Model: in.Arg}); err != nil {
			return "", err
		}
		err := c.update(in, func(conv *store.Conversation) { conv.Model = in.Arg })
		return fmt.Sprintf("This conversation now uses the model %.100q.", in.Arg), err
	}
	conv, err := c.conversation(in)
	if err != nil {
		return "", err
	}
	catalog, problem := c.rt.fetchCatalog(ctx)
	choose := fmt.Sprintf("Choose with `/model NAME` from: %s.", nameSome(catalog.modelIDs()))
	return sentences(c.describeModel(conv, in, catalog), choose, explainIfAny(problem)), nil
}

func (c commands) describeModel(conv store.Conversation, in invocation, catalog Catalog) string {
	return fmt.Sprintf("The model is %s.", cmp.Or(c.choiceIn(conv, in).Model, cmp.Or(catalog.modelIDs()...), "the default"))
}
