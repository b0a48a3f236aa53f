package doctor

import (
	"context"
	"fmt"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/provider"
)

// checkProvider reports whether a direct provider answers and has a model to use.
func checkProvider(ctx context.Context, out *results, rt *runtime.Runtime, address string) bool {
	if catalog, err := rt.Models.Catalog(ctx); err != nil {
		out.add("provider", failed, address+": "+runtime.Explain(err), "check BUZZ_AGENT_BASE_URL and the provider's key")
	} else if model, err := provider.DefaultModel(catalog); err != nil {
		out.add("provider", failed, runtime.Explain(err), "set BUZZ_AGENT_MODEL")
	} else {
		out.add("provider", passed, fmt.Sprintf("%s answers; the model is %s", address, model), "")
		return true
	}
	return false
}

// checkChoice checks the configured model and reasoning effort. An unknown effort is only a warning,
// since turns run without it.
func checkChoice(ctx context.Context, out *results, rt *runtime.Runtime, choice runtime.Choice) {
	session := rt.Sessions.New(runtime.SessionOptions{})
	if err := session.Choose(ctx, runtime.Choice{Model: choice.Model}); err != nil {
		out.add("model", failed, runtime.Explain(err), "correct BUZZ_HERMES_MODEL, or add the model to Hermes's model_routes")
	}
	if err := session.Choose(ctx, runtime.Choice{Effort: choice.Effort}); err != nil {
		out.add("thinking", warned, runtime.Explain(err), "correct or unset BUZZ_HERMES_THINKING")
	}
}
