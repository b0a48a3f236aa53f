package history

import (
	"encoding/csv"
	"fmt"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/record"
	"buzz-hermes-acp/runtime/store"
)

func TestSinceTakesWhatPeopleType(t *testing.T) {
	now := time.Date(2027, 1, 10, 12, 0, 0, 0, time.FixedZone("", 2*60*60))
	for text, want := range map[string]string{
		"7d": "2027-01-03 12:00", "36h": "2027-01-09 00:00", "90m": "2027-01-10 10:30", "1W": "2027-01-03 12:00", "1.5d": "2027-01-09 00:00",
		"1d12h": "2027-01-09 00:00", " 2 days ago": "2027-01-08 12:00", "0s": "2027-01-10 12:00", "today": "2027-01-10 00:00", "Yesterday": "2027-01-09 00:00",
		"2027-01-01": "2027-01-01 00:00", "2027-01-01 09:30": "2027-01-01 09:30", "2027-01-01T09:30:00.5Z": "2027-01-01 11:30",
		"24hrs": "2027-01-09 12:00", "30 mins": "2027-01-10 11:30", "1y": "2026-01-10 12:00", "09:30": "2027-01-10 09:30", "2027/01/01": "2027-01-01 00:00",
		"2027-1-2": "2027-01-02 00:00", "2027-01": "2027-01-01 00:00", "2027-01-01 09:30:00+01:00": "2027-01-01 10:30", "2027-01-01T09:30:00+0100": "2027-01-01 10:30",
		strings.Repeat("9", 400) + "d": "1927-02-04 12:00",
	} {
		since, err := ParseSince(text, now)
		check.NoError(t, err)
		check.Equal(t, text, since.In(now.Location()).Format("2006-01-02 15:04"), want)
	}
	for _, text := range []string{"", "7", "-7d", "d", "7x", "7d!", "2027-13-01", "01/02/2027", "last week"} {
		_, err := ParseSince(text, now)
		check.ErrorIs(t, err, errSince)
	}
}

var (
	ann = record.Person{ID: strings.Repeat("a", 64), Name: "安娜", Role: record.Owner}
	bob = record.Person{ID: strings.Repeat("b", 64), Name: "Zoe\u0308", Role: record.Guest}
)

func inOps(askers ...record.Person) record.Source {
	return record.Source{Front: record.Buzz, Channel: "c0ffee00-1", ChannelName: "ops", Askers: askers, Trigger: record.Message}
}

// printed stores entries, a second apart, and returns what a query prints. Times are replaced by a T.
func printed(t *testing.T, q Query, entries ...record.Entry) string {
	db, began := store.New(t.TempDir()), time.Now().Add(-time.Hour)
	check.NoError(t, db.Write(func(tx *store.Tx) {
		for i, e := range entries {
			e.Time = began
			store.RecordsIn(tx).Put(store.Record{At: store.MillisOf(began), ID: fmt.Sprintf("%09d", i), Body: record.Encode(e)}, "")
		}
	}))
	db.Close()
	var out strings.Builder
	q.Dirs = []string{db.Dir()}
	check.Equal(t, "found", check.Must(Write(&out, q)), len(entries) > 0)
	return strings.ReplaceAll(out.String(), began.Format(time.DateTime), "T                  ")
}

func someEntries() []record.Entry {
	return []record.Entry{
		{Source: inOps(ann), Seconds: 75, Turn: &record.Turn{Outcome: record.Answered, Input: 1000, Output: 50, Cost: new(0.5), Tools: map[string]int{"terminal": 2, "memory": 1}}},
		{Source: inOps(ann), Seconds: 4, Approval: &record.Approval{Command: "rm x\n\x1b[2K\u202ey", Decision: record.Approved, How: "reply", By: &ann, Release: record.Maybe}},
		{Source: inOps(bob, ann), Seconds: 1, Turn: &record.Turn{Outcome: record.Stopped, Input: 101, Cost: new(0.1)}},
		{Source: record.Source{Front: record.RemoteEditor, Trigger: record.Files}, Turn: &record.Turn{Outcome: record.Failed}},
	}
}

func TestTheTableIsAlignedAndInert(t *testing.T) {
	check.Equal(t, "the table", "\n"+printed(t, Query{}, someEntries()...), `
WHEN                 WHO                                    WHERE             TOOK  OUTCOME   TOKENS     COST  DETAILS
T                    安娜 (aaaaaaaa)                        #ops (c0ffee00)  1m15s  answered    1050  $0.5000  memory, terminal×2
T                    安娜 (aaaaaaaa)                        #ops (c0ffee00)   4.0s  approved                   安娜 (aaaaaaaa), reply, maybe: rm x\n\u001b[2K\u202ey
T                    Zoe`+"\u0308"+` (bbbbbbbb) guest, 安娜 (aaaaaaaa)  #ops (c0ffee00)   1.0s  stopped      101  $0.1000
T                    -                                      remote-editor     0.0s  failed         0        -  [files]
`)
}

func TestTotalsShareATurnAmongItsAskers(t *testing.T) {
	check.Equal(t, "by person", "\n"+printed(t, Query{By: ByPerson, Format: CSV}, someEntries()...), `
kind,id,name,role,turns,answered,seconds,tool_calls,input_tokens,output_tokens,cost_usd,approved,denied
person,`+ann.ID+`,安娜,owner,2,1,75.5,3,1050,50,0.55,1,0
person,`+bob.ID+`,`+bob.Name+`,guest,1,0,0.5,0,51,0,0.05,0,0
person,remote-editor,,,1,0,0,0,0,0,,0,0
`)
	check.Equal(t, "by channel", printed(t, Query{By: ByChannel, Format: JSON}, someEntries()[:3]...),
		`{"kind":"channel","id":"c0ffee00-1","name":"ops","turns":2,"answered":1,"seconds":76,"tool_calls":3,"input_tokens":1101,"output_tokens":50,"cost_usd":0.6,"approved":1,"denied":0}`+"\n")
	check.Matches(t, printed(t, Query{By: ByChannel}, someEntries()...), `^CHANNEL +TURNS .*\n#ops \(c0ffee00\) +2 +1 +1m16s +3 +1151 +\$0.6000 +1 +0\nremote-editor +1 `)
}

func TestCSVCellsStayText(t *testing.T) {
	for words, want := range map[string]string{
		"=1+1": "'=1+1", "+x": "'+x", "-x": "'-x", "@SUM(A1)": "'@SUM(A1)", " =x": "' =x", "＝x": "'＝x", "\t=x": `\t=x`, "\r=x": `\u000d=x`,
		"a;=x": "a;'=x", "a\n=x": `a\n=x`, "007": "'007", "1/2": "'1/2", "1e5": "'1e5", `rm -rf "a,b"; ls`: `rm -rf "a,b"; ls`, "3po": "3po",
		"TRUE": "'TRUE", "May 5": "'May 5", "dec1": "'dec1", "1-Mar": "'1-Mar", "5 pm": "'5 pm", "#N/A": "'#N/A", "May": "May", "mark2": "mark2",
	} {
		p := record.Person{ID: "id", Name: words}
		source := record.Source{Agent: words, Channel: "c", ChannelName: words, Askers: []record.Person{p}}
		entries := []record.Entry{
			{Source: source, Approval: &record.Approval{Command: words, Reason: words, Refusal: words, By: &p}},
			{Source: source, Turn: &record.Turn{Model: words, Tools: map[string]int{words: 1}}},
		}
		for by, cells := range map[Grouping]int{"": 12, ByPerson: 1, ByChannel: 1} {
			found := 0
			for _, row := range check.Must(csv.NewReader(strings.NewReader(printed(t, Query{By: by, Format: CSV}, entries...))).ReadAll()) {
				for _, cell := range row {
					found += count(cell == want)
				}
			}
			check.Equal(t, fmt.Sprintf("cells for %q by %q", words, by), found, cells)
		}
	}
}
