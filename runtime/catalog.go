package runtime

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// catalogTimeout keeps session/new quick when the backend hangs.
	catalogTimeout = time.Second
	catalogLife    = 30 * time.Second
	// maxNamedChoices keeps a provider's hundreds of models out of one message.
	maxNamedChoices = 30
)

// Choice is a model and a reasoning effort. An empty field chooses nothing.
type Choice struct {
	Model  string `json:"model,omitempty"`
	Effort string `json:"effort,omitempty"`
}

func (c Choice) or(d Choice) Choice {
	return Choice{Model: cmp.Or(c.Model, d.Model), Effort: cmp.Or(c.Effort, d.Effort)}
}

// Models knows the models and reasoning efforts that the backend offers. It is safe for concurrent use.
type Models struct {
	backend Backend
	path    string // of the file that keeps the last catalog

	mu      sync.Mutex
	catalog Catalog
	fetched time.Time
}

func newModels(opts Options) *Models {
	return &Models{backend: opts.Backend, path: cachePath(opts.Store, "models.json")}
}

// Catalog returns what users may choose, within about a second. If the backend does not answer,
// it returns the error together with the last catalog that any process saw, which may be empty.
func (m *Models) Catalog(ctx context.Context) (Catalog, error) {
	if catalog, age := m.cached(); age < catalogLife {
		return catalog, nil
	}
	return m.fetch(ctx)
}

func (m *Models) cached() (Catalog, time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.catalog, time.Since(m.fetched)
}

func (m *Models) fetch(ctx context.Context) (Catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	catalog, err := m.backend.Catalog(ctx)
	if err != nil {
		if last := readCache[*Catalog](m.path); last != nil {
			catalog = *last
		}
		return catalog, err
	}
	writeCache(m.path, catalog)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.catalog, m.fetched = catalog, time.Now()
	return catalog, nil
}

// check refuses what the backend would ignore. If the backend cannot be asked and has never
// listed its models, any choice passes, since every turn checks again.
func (m *Models) check(ctx context.Context, c Choice) error {
	if known, _ := m.cached(); known.check(c) == nil {
		return nil
	}
	catalog, err := m.fetch(ctx)
	if _, statErr := os.Stat(m.path); err != nil && statErr != nil {
		return nil
	}
	return catalog.check(c)
}

func (c Catalog) check(choice Choice) error {
	if models := c.modelIDs(); choice.Model != "" && !slices.Contains(models, choice.Model) {
		return Failf(ErrUnknownChoice, "There is no model %.100q. Choose from: %s.", choice.Model, nameSome(models))
	}
	if choice.Effort != "" && len(c.Efforts) == 0 {
		return Failf(ErrUnknownChoice, "There is no reasoning effort %.100q, since this backend offers no choice of effort.", choice.Effort)
	}
	if choice.Effort != "" && !slices.Contains(c.Efforts, choice.Effort) {
		return Failf(ErrUnknownChoice, "There is no reasoning effort %.100q. Choose from: %s.", choice.Effort, nameSome(c.Efforts))
	}
	return nil
}

// DefaultModel returns the model of a turn that chooses none, or "".
func (c Catalog) DefaultModel() string {
	if c.NoDefault || len(c.Models) == 0 {
		return ""
	}
	return c.Models[0].ID
}

func (c Catalog) modelIDs() []string {
	ids := make([]string, len(c.Models))
	for i, m := range c.Models {
		ids[i] = m.ID
	}
	return ids
}

func nameSome(names []string) string {
	if len(names) > maxNamedChoices {
		names = append(slices.Clone(names[:maxNamedChoices]), "…")
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}
