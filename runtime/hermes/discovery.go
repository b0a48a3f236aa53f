package hermes

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/llmapi"
)

// capabilitiesTTL bounds how long an upgrade that broke no request goes unnoticed.
const capabilitiesTTL = time.Minute

// efforts are the reasoning efforts that every Hermes with model options takes.
var efforts = []string{"none", "minimal", "low", "medium", "high", "xhigh"}

// newestEfforts are those that a server with durable sessions takes as well.
var newestEfforts = []string{"max", "ultra"}

type capabilities struct {
	readAt       time.Time
	defaultModel string
	approvals    bool
	sessions     bool // transcripts can be read
	steering     bool
	idempotency  bool // idempotency keys are accepted; such a server also loads the history itself
	durableKeys  bool // idempotency keys outlive a restart
	modelOptions bool
	durable      bool // sessions and their queues of runs outlive a restart
}

func (conn *connection) capabilities(ctx context.Context) (capabilities, error) {
	if cached := conn.cachedCaps.Load(); cached != nil && time.Since(cached.readAt) < capabilitiesTTL {
		return *cached, nil
	}
	reply, err := get[capabilitiesReply](ctx, conn.client, "capabilities")
	if err != nil {
		return capabilities{}, err
	}
	features, keys := reply.Features, reply.Features.Idempotency
	if !features.RunSubmission || !features.RunEvents || !features.RunStop {
		return capabilities{}, runtime.Failf(nil, "This Hermes is too old: its API has no runs. Upgrade it to 0.18.2 or later.")
	}
	c := capabilities{
		readAt:       time.Now(),
		defaultModel: reply.Model,
		approvals:    features.RunApprovalResponse,
		sessions:     features.SessionResources,
		steering:     features.RunSteer,
		idempotency:  keys.Supported,
		durableKeys:  keys.Supported && (keys.Durable == nil || *keys.Durable),
		modelOptions: features.ModelOptions,
		durable:      features.UnknownResolution,
	}
	conn.cachedCaps.Store(&c)
	return c, nil
}

// Catalog lists the server's own name and its model routes. Where runs take model options it adds
// the reasoning efforts and the models of the current provider.
func (b *Backend) Catalog(ctx context.Context) (runtime.Catalog, error) {
	c, err := b.capabilities(ctx)
	if err != nil {
		return runtime.Catalog{}, b.explainOutage(err)
	}
	routes, err := get[modelsReply](ctx, b.client, "models")
	if err != nil {
		return runtime.Catalog{}, b.explainOutage(err)
	}
	var catalog runtime.Catalog
	add := func(id, description string) {
		if id != "" && !slices.ContainsFunc(catalog.Models, func(m runtime.Model) bool { return m.ID == id }) {
			catalog.Models = append(catalog.Models, runtime.Model{ID: id, Description: description})
		}
	}
	for i, route := range routes.Data {
		if i == 0 {
			route.Root = "Hermes's own choice"
		}
		add(route.ID, route.Root)
	}
	if !c.modelOptions {
		return catalog, nil
	}
	options, err := get[modelOptionsReply](ctx, b.client, "../api/model/options")
	// A proxy may forward only /v1. Any other failure is reported, or the user's model would seem to be gone.
	if status := llmapi.Status(err); err != nil && status != http.StatusNotFound && status != http.StatusForbidden {
		// This is no outage: Hermes has just answered, and it asks providers for this list, which can take long.
		return runtime.Catalog{}, b.endpoint.Explain(err)
	}
	for _, p := range options.Providers {
		if p.Current {
			for _, model := range p.Models {
				add(model, p.Name)
			}
			break
		}
	}
	catalog.Efforts = slices.Clone(efforts)
	if c.durable {
		catalog.Efforts = append(catalog.Efforts, newestEfforts...)
	}
	return catalog, nil
}

var _ runtime.SkillHost = (*Backend)(nil)

// Skills lists the server's skills. A server that cannot list them has none.
func (b *Backend) Skills(ctx context.Context) ([]runtime.Skill, error) {
	skills, err := b.ListSkills(ctx)
	if errors.Is(err, runtime.ErrSkillsUnlisted) {
		return nil, nil
	}
	return skills, err
}

// ListSkills implements [runtime.SkillHost]. Since 0.21.2 the route fails.
func (b *Backend) ListSkills(ctx context.Context) ([]runtime.Skill, error) {
	reply, err := get[skillsReply](ctx, b.client, "skills")
	if status := llmapi.Status(err); status == http.StatusNotFound || status == http.StatusInternalServerError {
		return nil, runtime.Failf(runtime.ErrSkillsUnlisted, "This Hermes cannot list its own skills. `/<skill> …` still asks it to use one.")
	}
	var skills []runtime.Skill
	for _, s := range reply.Data {
		skills = append(skills, runtime.Skill(s))
	}
	return skills, b.endpoint.Explain(err)
}
