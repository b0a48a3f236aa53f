package llmapi

import (
	"encoding/json"
	"testing"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime/check"
)

type sampleBase struct {
	ID Text `json:"id"`
}

type sample struct {
	sampleBase
	Name     string          `json:"name"`
	Count    int             `json:"count,omitempty"`
	At       float64         `json:"at"`
	On       bool            `json:"on"`
	Optional *bool           `json:"optional"`
	Raw      json.RawMessage `json:"raw,omitempty"`
	Items    []sampleBase    `json:"items"`
	Skipped  string          `json:"-"`
}

func TestDecodeKeepsWhatItCan(t *testing.T) {
	t.Parallel()
	for data, want := range map[string]sample{
		`{"id":7,"name":"é\n","count":2,"at":1.5,"on":true,"optional":false,"raw":[1, 2],"items":[{"id":"a"}]}`: {
			sampleBase{"7"}, "é\n", 2, 1.5, true, new(false), json.RawMessage("[1, 2]"), []sampleBase{{"a"}}, ""},
		`{"id":null,"name":null,"count":null,"at":null,"on":null,"optional":null,"raw":null,"items":null}`: {Count: -1, Raw: json.RawMessage("null")},
		`{"name":{"name":"inner"},"count":"many","at":"noon","on":[true],"optional":0,"id":"kept"}`:        {sampleBase: sampleBase{"kept"}, Count: -1},
		`{"count":"12","on":"true","items":{"id":"alone"}}`:                                                {Count: 12, On: true, Items: []sampleBase{{"alone"}}},
		`{"items":[1,{"id":{"n":1}},null],"on":1}`:                                                         {Count: -1, On: true, Items: []sampleBase{{`{"n":1}`}}},
		`{"Name":"other case","-":"x","Skipped":"x","unknown":{"name":"inner"}}`:                           {Count: -1},
		`{"unknown":NaN,"name":"after what Python writes"}`:                                                {Count: -1, Name: "after what Python writes"},
		`{"name":"first","items":[{"id":"old"},{}],"name":"last","items":[{}]}`:                            {Count: -1, Name: "last", Items: []sampleBase{{}}},
		`{"name":"before the cut","count":`:                                                                {Count: -1, Name: "before the cut"},
	} {
		got := sample{Count: -1}
		check.Equal(t, "is an object", Decode(data, &got), true)
		check.Equal(t, data, got, want)
	}
}

func TestDecodeReportsAnotherType(t *testing.T) {
	t.Parallel()
	for _, data := range []string{"", "null", `"name"`, `[{"name":"x"}]`, `<html>{"name":"x"}`} {
		var got sample
		check.Equal(t, data+" is an object", Decode(data, &got), false)
		check.Equal(t, data, got, sample{})
	}
}

func TestDecodeReadsWhatEncodingJSONWrites(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		want := sample{
			Name: rapid.String().Draw(t, "name"), Count: rapid.Int().Draw(t, "count"), At: rapid.Float64Range(-1e18, 1e18).Draw(t, "at"),
			On: rapid.Bool().Draw(t, "on"), Optional: rapid.Ptr(rapid.Bool(), true).Draw(t, "optional"),
		}
		for _, id := range rapid.SliceOf(rapid.String()).Draw(t, "items") {
			want.Items = append(want.Items, sampleBase{Text(id)})
		}
		data, err := json.Marshal(want)
		check.NoError(t, err)
		var got sample
		Decode(string(data), &got)
		check.Equal(t, string(data), got, want)
	})
}
