package hermes

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/store"
)

var (
	_ runtime.Reporter = (*Backend)(nil)
	_ record.Meter     = (*Backend)(nil)
)

// SessionUsage implements [runtime.Reporter]. When Hermes compresses a session it may go on in a new
// one, which counts from zero, so the records of the whole chain are added up.
func (h sessionHost) SessionUsage(ctx context.Context, session runtime.SessionID) (runtime.SessionUsage, error) {
	records, err := h.conn.client.sessionChain(ctx, session)
	if isMissingRoute(err) {
		return runtime.SessionUsage{}, runtime.Failf(err, "Hermes's /api/sessions is not served at BUZZ_HERMES_URL.")
	} else if err != nil {
		return runtime.SessionUsage{}, h.conn.endpoint.Explain(err)
	}
	return sumUsage(records), nil
}

// SessionTotal implements [record.Meter].
func (h sessionHost) SessionTotal(ctx context.Context, session runtime.SessionID) (total record.SessionTotal, err error) {
	records, err := h.conn.client.sessionRecords(ctx, session)
	if len(records) == 0 {
		return total, err
	}
	used := sumUsage(records)
	total.Usage = store.Usage{Input: used.Input, Output: used.Output, Cost: used.Cost}
	if began := records[len(records)-1].StartedAt; began > 0 {
		total.Began = timeAt(began).Truncate(time.Millisecond)
	}
	return total, err
}

func sumUsage(records []sessionRecord) runtime.SessionUsage {
	used := runtime.SessionUsage{Billed: len(records) > 0}
	for _, r := range records {
		used.Input += r.Input + r.CacheRead + r.CacheWrite
		used.Output += r.Output
		used.Cached += r.CacheRead
		used.Cost += cmp.Or(r.ActualCost, r.EstimatedCost)
		used.Billed = used.Billed && r.ActualCost > 0
	}
	return used
}

// sessionChain returns the records of a session and of those that continue it, newest first.
func (c *client) sessionChain(ctx context.Context, session runtime.SessionID) (records []sessionRecord, err error) {
	current, err := c.currentID(ctx, session)
	for id := current; err == nil && id != "" && len(records) < maxRotations; {
		var reply sessionReply
		if reply, err = get[sessionReply](ctx, c, sessionPath(id)); err != nil {
			break
		}
		records = append(records, reply.Session)
		if id == session {
			break
		}
		id = reply.Session.Parent
	}
	if isNotFound(err) {
		err = nil
	}
	return records, err
}

// RealModel implements [runtime.Reporter].
func (h sessionHost) RealModel(ctx context.Context, session runtime.SessionID, chosen string) (string, error) {
	models, err := get[modelsReply](ctx, h.conn.client, "models")
	if err != nil || len(models.Data) == 0 {
		return "", err
	}
	profile, routes := models.Data[0], models.Data[1:]
	if chosen == "" || chosen == profile.ID {
		return h.defaultModel(ctx, session, routes)
	}
	if i := slices.IndexFunc(routes, func(r modelRoute) bool { return r.ID == chosen }); i >= 0 {
		return routes[i].Root, nil
	}
	return chosen, nil
}

// defaultModel returns the model that a run reaches if it names none. An old server does not say. If its
// configuration is out of reach too, it records the model with which each session began: the default,
// unless the run named a route.
func (h sessionHost) defaultModel(ctx context.Context, session runtime.SessionID, routes []modelRoute) (string, error) {
	if c, err := h.conn.capabilities(ctx); err == nil && c.modelOptions {
		options, _ := get[modelOptionsReply](ctx, h.conn.client, "../api/model/options") // the sessions may still tell
		if options.Model != "" {
			return options.Model, nil
		}
	}
	if h.configuredModel != nil {
		if model := h.configuredModel(); model != "" {
			return model, nil
		}
	}
	recent, _ := callSessions[sessionsReply](ctx, h.conn.client, http.MethodGet, "../api/sessions?source=api_server&limit=20")
	byDefault := slices.DeleteFunc(recent.Sessions, func(s sessionRecord) bool {
		return s.Model == "" || slices.ContainsFunc(routes, func(r modelRoute) bool { return r.Root == s.Model })
	})
	if len(byDefault) > 0 {
		return slices.MaxFunc(byDefault, func(a, b sessionRecord) int { return cmp.Compare(a.StartedAt, b.StartedAt) }).Model, nil
	}
	own, err := get[sessionReply](ctx, h.conn.client, sessionPath(session))
	if isNotFound(err) {
		err = nil
	}
	return own.Session.Model, err
}
