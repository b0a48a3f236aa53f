package history

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/terminal/table"
	"buzz-hermes-acp/runtime/record"
)

// Grouping is what entries are totalled by.
type Grouping string

// The groupings.
const (
	ByPerson  Grouping = "person"
	ByChannel Grouping = "channel"
)

// ParseGrouping reads the value of --by.
func ParseGrouping(text string) (Grouping, error) {
	if by := Grouping(text); by == ByPerson || by == ByChannel {
		return by, nil
	}
	return "", errors.New("give person or channel")
}

// total is the sum of one person's or one channel's entries. Its JSON is what the command prints.
type total struct {
	Kind Grouping `json:"kind"`
	// ID is a person's or a channel's or, for a turn that has none, its front end. Name and Role are the latest.
	ID       string      `json:"id"`
	Name     string      `json:"name,omitempty"`
	Role     record.Role `json:"role,omitempty"`
	Turns    int         `json:"turns"`
	Answered int         `json:"answered"`
	Seconds  float64     `json:"seconds"`
	Calls    int         `json:"tool_calls"`
	Input    int         `json:"input_tokens"`
	Output   int         `json:"output_tokens"`
	Cost     *float64    `json:"cost_usd"` // nil if no turn has a price
	Approved int         `json:"approved"`
	Denied   int         `json:"denied"`

	place record.Source // of the latest entry, unless this is a person's total
}

type totals struct {
	by   Grouping
	sums map[string]*total
}

func newTotals(by Grouping) *totals { return &totals{by: by, sums: map[string]*total{}} }

// groups returns the totals that an entry counts towards.
func (t *totals) groups(s record.Source) (groups []*total) {
	if t.by == ByPerson && len(s.Askers) > 0 {
		for _, p := range s.Askers {
			sum := t.group(p.ID, p.Name)
			sum.Role = p.Role
			groups = append(groups, sum)
		}
		return groups
	}
	sum := t.group(cmp.Or(s.Channel, string(s.Front)), s.ChannelName)
	sum.place = record.Source{Front: s.Front, Channel: s.Channel, ChannelName: sum.Name, DM: s.DM}
	return []*total{sum}
}

// group returns the total of an id, and gives it a name unless that is "".
func (t *totals) group(id, name string) *total {
	sum := t.sums[id]
	if sum == nil {
		sum = &total{Kind: t.by, ID: id}
		t.sums[id] = sum
	}
	sum.Name = cmp.Or(name, sum.Name)
	return sum
}

// add counts an entry for each of its askers, who have equal parts of what a turn used.
func (t *totals) add(e record.Entry) error {
	groups := t.groups(e.Source)
	for i, sum := range groups {
		if e.Approval != nil {
			sum.Approved, sum.Denied = sum.Approved+count(e.Decision == record.Approved), sum.Denied+count(e.Decision == record.Denied)
			continue
		}
		part := func(whole int) int { return whole/len(groups) + count(i < whole%len(groups)) }
		sum.Turns, sum.Answered = sum.Turns+1, sum.Answered+count(e.Outcome == record.Answered)
		sum.Calls, sum.Input, sum.Output = sum.Calls+part(e.Calls()), sum.Input+part(e.Input), sum.Output+part(e.Output)
		sum.Seconds += e.Seconds / float64(len(groups))
		if e.Cost != nil {
			sum.Cost = cmp.Or(sum.Cost, new(float64))
			*sum.Cost += *e.Cost / float64(len(groups))
		}
	}
	return nil
}

func count(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

// write prints the totals, with the most tokens first.
func (t *totals) write(out io.Writer, format Format) error {
	add, flush := func(s *total) error { return writeLine(out, record.Encode(s)) }, func() error { return nil }
	switch format {
	case CSV:
		rows := newSheet(out, totalColumns())
		add, flush = rows.add, rows.flush
	case Table:
		rows := table.New(out, totalHeadings(t.by))
		add, flush = func(s *total) error { return rows.Add(s.cells()) }, rows.Flush
	}
	for _, sum := range slices.SortedFunc(maps.Values(t.sums), func(a, b *total) int {
		return cmp.Or(cmp.Compare(b.Input+b.Output, a.Input+a.Output), cmp.Compare(a.ID, b.ID))
	}) {
		sum.Seconds = math.Round(sum.Seconds*1000) / 1000
		if sum.Cost != nil {
			*sum.Cost = record.RoundCost(*sum.Cost)
		}
		if err := add(sum); err != nil {
			return err
		}
	}
	return flush()
}

func totalHeadings(by Grouping) []table.Column {
	headings := []table.Column{{Name: strings.ToUpper(string(by))}}
	for _, name := range []string{"TURNS", "ANSWERED", "TOOK", "TOOLS", "TOKENS", "COST", "APPROVED", "DENIED"} {
		headings = append(headings, table.Column{Name: name, Numeric: true})
	}
	return headings
}

func (s *total) cells() []string {
	label := showPlace(s.place)
	if s.Role != "" {
		label = showPerson(record.Person{ID: s.ID, Name: s.Name, Role: s.Role})
	}
	return []string{
		label, strconv.Itoa(s.Turns), strconv.Itoa(s.Answered), showSeconds(s.Seconds), strconv.Itoa(s.Calls),
		strconv.Itoa(s.Input + s.Output), showCost(s.Cost), strconv.Itoa(s.Approved), strconv.Itoa(s.Denied),
	}
}

func totalColumns() []column[*total] {
	return []column[*total]{
		{"kind", func(s *total) string { return string(s.Kind) }},
		{"id", func(s *total) string { return text(s.ID) }},
		{"name", func(s *total) string { return text(s.Name) }},
		{"role", func(s *total) string { return string(s.Role) }},
		{"turns", func(s *total) string { return strconv.Itoa(s.Turns) }},
		{"answered", func(s *total) string { return strconv.Itoa(s.Answered) }},
		{"seconds", func(s *total) string { return number(s.Seconds) }},
		{"tool_calls", func(s *total) string { return strconv.Itoa(s.Calls) }},
		{"input_tokens", func(s *total) string { return strconv.Itoa(s.Input) }},
		{"output_tokens", func(s *total) string { return strconv.Itoa(s.Output) }},
		{"cost_usd", func(s *total) string { return optionalNumber(s.Cost) }},
		{"approved", func(s *total) string { return strconv.Itoa(s.Approved) }},
		{"denied", func(s *total) string { return strconv.Itoa(s.Denied) }},
	}
}
