package runtime

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// catalogTimeout keeps session/new quick when the backend hangs.
	catalogTimeout = time.Second
	pingTimeout    = 5 * time.Second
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

type catalogCache struct {
	mu      sync.Mutex
	catalog Catalog
	fetched time.Time
}

// Catalog returns what users may choose, within about a second. If the backend does not answer,
// it returns the error together with the last catalog that any process saw, which may be empty.
func (rt *Runtime) Catalog(ctx context.Context) (Catalog, error) {
	if catalog, age := rt.catalog.get(); age < catalogLife {
		return catalog, nil
	}
	return rt.fetchCatalog(ctx)
}

// Ping returns the backend's error if that is certainly unavailable, and otherwise nil.
func (rt *Runtime) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	if _, err := rt.opts.Backend.Catalog(ctx); errors.Is(err, ErrUnavailable) {
		return &Failure{Message: rt.Mask(Explain(err)), Err: causeOf(err)}
	}
	return nil
}

func (c *catalogCache) get() (Catalog, time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.catalog, time.Since(c.fetched)
}

func (rt *Runtime) catalogPath() string { return rt.cachePath("models.json") }

func (rt *Runtime) fetchCatalog(ctx context.Context) (Catalog, error) {
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	catalog, err := rt.opts.Backend.Catalog(ctx)
	if err != nil {
		if last := readCache[*Catalog](rt.catalogPath()); last != nil {
			catalog = *last
		}
		return catalog, err
	}
	writeCache(rt.catalogPath(), catalog)
	rt.catalog.mu.Lock()
	defer rt.catalog.mu.Unlock()
	rt.catalog.catalog, rt.catalog.fetched = catalog, time.Now()
	return catalog, nil
}

// checkChoice refuses what the backend would ignore. If the backend cannot be asked and has never
// listed its models, any choice passes, since every turn checks again.
func (rt *Runtime) checkChoice(ctx context.Context, c Choice) error {
	if known, _ := rt.catalog.get(); known.check(c) == nil {
		return nil
	}
	catalog, err := rt.fetchCatalog(ctx)
	if _, statErr := os.Stat(rt.catalogPath()); err != nil && statErr != nil {
		return nil
	}
	return catalog.check(c)
}

func (c Catalog) check(choice Choice) error {
	if models := c.modelIDs(); choice.Model != "" && !slices.Contains(models, choice.Model) {
		return Failf(ErrUnknownChoice, "There is no model %.100q. Choose from: %s.", choice.Model, nameSome(models))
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
