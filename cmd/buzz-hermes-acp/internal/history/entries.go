package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/table"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/textutil"
)

// What a table shows of an id and of a name, in characters, and of the people who share a turn.
const shortID, shortName, shownAskers = 8, 24, 2

var entryHeadings = []table.Column{
	{Name: "WHEN"}, {Name: "WHO"}, {Name: "WHERE"}, {Name: "TOOK", Numeric: true}, {Name: "OUTCOME"}, {Name: "TOKENS", Numeric: true}, {Name: "COST", Numeric: true}, {Name: "DETAILS"},
}

// entryCells returns an entry's row in a table.
func entryCells(e record.Entry, showAgent bool) []string {
	var who []string
	for _, p := range e.Askers[:min(len(e.Askers), shownAskers)] {
		who = append(who, showPerson(p))
	}
	if more := len(e.Askers) - shownAskers; more > 0 {
		who = append(who, fmt.Sprintf("%d more", more))
	}
	place := showPlace(e.Source)
	if showAgent && e.Agent != "" {
		place += " @" + textutil.Shorten(e.Agent, shortName)
	}
	cells := []string{e.Time.Local().Format(time.DateTime), cmp.Or(strings.Join(who, ", "), "-"), place, showSeconds(e.Seconds)}
	if e.Turn != nil {
		details := listTools(e.Tools)
		if e.Trigger != record.Message && e.Trigger != "" {
			details = strings.TrimSpace("[" + string(e.Trigger) + "] " + details)
		}
		return append(cells, string(e.Outcome), strconv.Itoa(e.Input+e.Output), showCost(e.Cost), details)
	}
	how := e.How
	if e.WholeKind {
		how += " for all of its kind"
	}
	if e.By != nil {
		how = showPerson(*e.By) + ", " + how
	}
	// The command is whole, since its end may be what matters, and last, so that it cannot pass for another column.
	return append(cells, string(e.Decision), "", "", how+", "+string(e.Release)+": "+e.Command)
}

// showPerson gives the id beside the name, since anybody can take any name.
func showPerson(p record.Person) string {
	if p.Role == record.Local {
		return textutil.Shorten(p.Name, shortName)
	}
	shown := withID(p.Name, p.ID)
	if p.Role == record.Guest || p.Role == record.Agent {
		shown += " " + string(p.Role)
	}
	return shown
}

func showPlace(s record.Source) string {
	switch {
	case s.Channel == "":
		return cmp.Or(string(s.Front), "-")
	case s.DM:
		return withID("DM", s.Channel)
	case s.ChannelName == "":
		return withID("", s.Channel)
	default:
		return withID("#"+s.ChannelName, s.Channel)
	}
}

func withID(name, id string) string {
	id, _ = textutil.Cut(id, shortID)
	return strings.TrimSpace(textutil.Shorten(name, shortName) + " (" + id + ")")
}

func showSeconds(seconds float64) string {
	if seconds < 60 {
		return strconv.FormatFloat(seconds, 'f', 1, 64) + "s"
	}
	return (time.Duration(seconds) * time.Second).String()
}

func showCost(cost *float64) string {
	if cost == nil {
		return "-"
	}
	return "$" + strconv.FormatFloat(*cost, 'f', 4, 64)
}

func listTools(tools map[string]int) string {
	names := slices.Sorted(maps.Keys(tools))
	for i, name := range names {
		if tools[name] > 1 {
			names[i] += "×" + strconv.Itoa(tools[name])
		}
	}
	return strings.Join(names, ", ")
}

func number(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

func optionalNumber(n *float64) string {
	if n == nil {
		return ""
	}
	return number(*n)
}

// entryColumns returns the columns of the list as CSV. Those of the other kind of entry are empty.
func entryColumns() []column[record.Entry] {
	type entry = record.Entry
	askers := func(part func(record.Person) string) func(entry) string {
		return func(e entry) string {
			var parts []string
			for _, p := range e.Askers {
				parts = append(parts, part(p))
			}
			return strings.Join(parts, " | ")
		}
	}
	names := askers(func(p record.Person) string { return p.Name })
	turn := func(cell func(*record.Turn) string) func(entry) string {
		return func(e entry) string { return cellOf(e.Turn, cell) }
	}
	approval := func(cell func(*record.Approval) string) func(entry) string {
		return func(e entry) string { return cellOf(e.Approval, cell) }
	}
	approver := func(cell func(*record.Person) string) func(entry) string {
		return approval(func(a *record.Approval) string { return cellOf(a.By, cell) })
	}
	return []column[entry]{
		{"kind", func(e entry) string { return string(e.Kind) }},
		{"time", func(e entry) string { return e.Time.Format(time.RFC3339) }},
		{"seconds", func(e entry) string { return number(e.Seconds) }},
		{"front", func(e entry) string { return string(e.Front) }},
		{"agent", func(e entry) string { return text(e.Agent) }},
		{"asker", askers(func(p record.Person) string { return p.ID })},
		{"asker_name", func(e entry) string { return text(names(e)) }},
		{"asker_role", askers(func(p record.Person) string { return string(p.Role) })},
		{"channel", func(e entry) string { return text(e.Channel) }},
		{"channel_name", func(e entry) string { return text(e.ChannelName) }},
		{"thread", func(e entry) string { return text(e.Thread) }},
		{"trigger", func(e entry) string { return string(e.Trigger) }},
		{"outcome", turn(func(t *record.Turn) string { return string(t.Outcome) })},
		{"model", turn(func(t *record.Turn) string { return text(t.Model) })},
		{"tools", turn(func(t *record.Turn) string { return text(listTools(t.Tools)) })},
		{"input_tokens", turn(func(t *record.Turn) string { return strconv.Itoa(t.Input) })},
		{"output_tokens", turn(func(t *record.Turn) string { return strconv.Itoa(t.Output) })},
		{"cost_usd", turn(func(t *record.Turn) string { return optionalNumber(t.Cost) })},
		{"command", approval(func(a *record.Approval) string { return text(a.Command) })},
		{"reason", approval(func(a *record.Approval) string { return text(a.Reason) })},
		{"decision", approval(func(a *record.Approval) string { return string(a.Decision) })},
		{"how", approval(func(a *record.Approval) string { return a.How })},
		{"whole_kind", approval(func(a *record.Approval) string { return strconv.FormatBool(a.WholeKind) })},
		{"by", approver(func(p *record.Person) string { return p.ID })},
		{"by_name", approver(func(p *record.Person) string { return text(p.Name) })},
		{"refusal", approval(func(a *record.Approval) string { return text(a.Refusal) })},
		{"release", approval(func(a *record.Approval) string { return string(a.Release) })},
		{"turn", func(e entry) string { return string(e.TurnID) }},
	}
}

func cellOf[T any](part *T, cell func(*T) string) string {
	if part == nil {
		return ""
	}
	return cell(part)
}
