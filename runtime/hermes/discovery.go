package hermes

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/provider"
)

// capabilitiesLife bounds how long an upgrade that broke no request goes unnoticed.
const capabilitiesLife = time.Minute

// efforts are the reasoning efforts that every Hermes with model options takes.
var efforts = []string{"none", "minimal", "low", "medium", "high", "xhigh"}

type capabilities struct {
	read         time.Time
	defaultModel string
	runs         bool
	approvals    bool
	sessions     bool // transcripts can be read
	steering     bool
	idempotency  bool // which comes with history kept by the server
	durableKeys  bool // idempotency keys outlive a restart
	modelOptions bool
}

func (b *Backend) capabilities(ctx context.Context) (capabilities, error) {
	if cached := b.cached.Load(); cached != nil && time.Since(cached.read) < capabilitiesLife {
		return *cached, nil
	}
	reply, err := b.get(ctx, "capabilities")
	if provider.Status(err) == http.StatusNotFound {
		return capabilities{}, nil // not kept, since a proxy says the same while Hermes is away
	} else if err != nil {
		return capabilities{}, err
	}
	features := reply.Get("features")
	has := func(flag string) bool { return features.Get(flag).Bool() }
	c := capabilities{
		read: time.Now(), defaultModel: reply.Get("model").Str, sessions: has("session_resources"),
		idempotency: has("runs_idempotency.supported"), modelOptions: has("model_options"),
	}
	c.durableKeys = c.idempotency && features.Get("runs_idempotency.durable").Type != gjson.False
	c.runs = has("run_submission") && has("run_events_sse") && has("run_stop")
	c.approvals = c.runs && (has("run_approval_response") || has("run_approval"))
	c.steering = c.runs && has("run_steer")
	b.cached.Store(&c)
	return c, nil
}

// Description is what a server can do.
type Description struct {
	Version                                string
	Runs, Approvals, Steering, Idempotency bool
}

// Describe asks the server afresh, and checks the key: a wrong one wraps [runtime.ErrUnauthorized].
func (b *Backend) Describe(ctx context.Context) (Description, error) {
	b.cached.Store(nil)
	c, err := b.capabilities(ctx)
	if err == nil && c.read.IsZero() {
		_, err = b.get(ctx, "models") // nothing has checked the key or the address yet
	}
	if err != nil {
		return Description{}, b.endpoint.Explain(err)
	}
	health, err := b.health(ctx)
	return Description{health.Get("version").Str, c.runs, c.approvals, c.steering, c.idempotency}, b.endpoint.Explain(err)
}

func (b *Backend) health(ctx context.Context) (gjson.Result, error) { return b.get(ctx, "../health") }

// Catalog lists the server's own name and its model routes. Where runs take model options it adds
// the reasoning efforts and the models of the current provider.
func (b *Backend) Catalog(ctx context.Context) (runtime.Catalog, error) {
	c, err := b.capabilities(ctx)
	if err != nil {
		return runtime.Catalog{}, b.endpoint.Explain(err)
	}
	routes, err := b.get(ctx, "models")
	if err != nil {
		return runtime.Catalog{}, b.endpoint.Explain(err)
	}
	var catalog runtime.Catalog
	add := func(id, description string) {
		if id != "" && !slices.ContainsFunc(catalog.Models, func(m runtime.Model) bool { return m.ID == id }) {
			catalog.Models = append(catalog.Models, runtime.Model{ID: id, Description: description})
		}
	}
	add(routes.Get("data.0.id").Str, "Hermes's own choice")
	for _, route := range routes.Get("data").Array() {
		add(route.Get("id").Str, route.Get("root").Str)
	}
	if !c.runs || !c.modelOptions {
		return catalog, nil
	}
	options, err := b.get(ctx, "../api/model/options")
	// A proxy may pass on /v1 alone. Any other failure must not pass for a list without the user's model.
	if status := provider.Status(err); err != nil && status != http.StatusNotFound && status != http.StatusForbidden {
		return runtime.Catalog{}, b.endpoint.Explain(err)
	}
	current := options.Get("providers.#(is_current==true)")
	for _, model := range current.Get("models").Array() {
		add(model.Str, current.Get("name").Str)
	}
	catalog.Efforts = slices.Clone(efforts)
	return catalog, nil
}

// Skills lists the server's skills. A server too old to list them has none.
func (b *Backend) Skills(ctx context.Context) ([]runtime.Skill, error) {
	reply, err := b.get(ctx, "skills")
	if provider.Status(err) == http.StatusNotFound {
		return nil, nil
	}
	var skills []runtime.Skill
	for _, skill := range reply.Get("data").Array() {
		skills = append(skills, runtime.Skill{Name: skill.Get("name").Str, Description: skill.Get("description").Str})
	}
	return skills, b.endpoint.Explain(err)
}
