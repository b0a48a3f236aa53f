package hermes

import (
	"fmt"
	"testing"

	"buzz-hermes-acp/runtime"
	"buzz-hermes-acp/runtime/check"
	"buzz-hermes-acp/runtime/hermes/hermestest"
)

func TestEventFieldOfAnotherTypeCostsOnlyThatField(t *testing.T) {
	t.Parallel()
	o, w := replay(t,
		`{"event":"message.delta","delta":"One","seq":null,"timestamp":"noon","new":{"delta":"inner"}}`,
		`{"event":"message.delta","delta":{"text":"lost"},"seq":"many"}`,
		`{"event":"message.delta","delta":" two","seq":"4"}`,
		`{"event":"message.delta","delta":" repeated","seq":4}`,
		`{"event":7}`, `[]`, `null`,
		`{"event":"tool.started","tool":"terminal","preview":["ls"],"tool_call_id":null}`,
		`{"event":"tool.completed","tool":"terminal","error":"true","duration":NaN}`,
		`{"event":"run.completed","error":false,"status":3,"output":"Done.","usage":{"input_tokens":"12","output_tokens":[]},"pending_steer":1}`)
	check.Equal(t, "result", o, outcome{Result: runtime.Result{Answer: "Done.", Usage: runtime.Usage{Input: 12}}})
	check.Equal(t, "text", w.text(), "One two\n\nDone.")
	check.Equal(t, "title", w.calls()[0].Title, "terminal")
	check.Equal(t, "status", w.calls()[0].Status, runtime.Failed)

	o, _ = replay(t, `{"event":"run.failed","error":true,"turn_exit_reason":"crashed"}`)
	o.wantNotice(t, "crashed")
}

func TestOnlyANullOutputIsAFailure(t *testing.T) {
	t.Parallel()
	for _, fields := range []string{``, `,"output":""`, `,"output":{}`} {
		o, _ := replay(t, `{"event":"run.completed"`+fields+`}`)
		o.wantAnswer(t, "")
	}
	o, _ := replay(t, `{"event":"run.completed","output":null}`)
	o.wantNotice(t, "no usable answer")
}

func TestStatusListsItsRequestsInEachSpelling(t *testing.T) {
	t.Parallel()
	for fields, want := range map[string]string{
		`"approval":null`:                                             "[] false",
		`"approval":{"command":"x"}`:                                  "[] false",
		`"approval":{"request_id":"a"}`:                               "[a] true",
		`"approval":{"request_id":"a"},"last_event":"tool.completed"`: "[] true",
		`"pending_controls":null`:                                     "[] true",
		`"pending_controls":[{"prompt_id":"b"},{"request_id":"c"}]`:   "[b c] true",
	} {
		requests, listed := decode[runStatus](`{"status":"waiting_for_approval",` + fields + `}`).requests()
		var ids []string
		for _, r := range requests {
			ids = append(ids, r.id())
		}
		check.Equal(t, fields, fmt.Sprint(ids, listed), want)
	}
}

func TestRowsOfEveryShapeAreRead(t *testing.T) {
	t.Parallel()
	rows := *decode[messagesReply](`{"data":[
		{"id":"a","role":"user","content":[{"type":"text","text":"look"},{"type":"image_url"}],"timestamp":"noon"},
		{"id":2,"role":"assistant","content":null,"reasoning":" ","reasoning_content":" hm\n",
		 "tool_calls":[{"id":"c","function":{"name":"terminal","arguments":{"command":"ls"}}}]}]}`).Rows
	check.Equal(t, "first row", rows[0], row{ID: "a", Role: roleUser, Content: "look\n[image]"})
	check.Equal(t, "second row", []string{string(rows[1].ID), rows[1].text(), rows[1].reasoning()}, []string{"2", "", "hm"})
	check.Equal(t, "open commands", openCommands(rows), []string{"ls"})
	check.Equal(t, "data that is no list", decode[messagesReply](`{"data":{"id":1}}`).Rows, nil)
}

func TestToolResultsOfEveryShapeAreRead(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		result, output string
		status         runtime.Status
	}{
		{`plain text`, "plain text", runtime.Done},
		{`{"output":"","exit_code":0,"error":"a warning"}`, "a warning", runtime.Done},
		{`{"output":"no","exit_code":2,"error":null}`, "no", runtime.Failed},
		{`{"output":7,"content":"text","exit_code":"1","error":true,"success":0}`, "text", runtime.Done},
		{`{"success":false}`, `{"success":false}`, runtime.Failed},
		{"{\"output\":\"ok\"}\n\n[A note with \"error\": \"quoted\"]", "ok", runtime.Done},
		{`{"error":"cut short","output":"never clos`, "cut short", runtime.Failed},
	} {
		output, status := (&recordedCall{result: c.result, answered: true}).outcome()
		check.Equal(t, "output of "+c.result, output, c.output)
		check.Equal(t, "status of "+c.result, status, c.status)
	}
}

func TestCommandComesFromTheFirstObjectAndItsLastKey(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		`{"command":"first","command":"last"}`:     "last",
		` {"command":"first"}{"command":"second"}`: "first",
		`{"Command":"other case"}`:                 "",
	} {
		check.Equal(t, args, (&recordedCall{name: "terminal", args: args}).command(), want)
	}
}

func TestMarkupIsSentWithoutEscapes(t *testing.T) {
	t.Parallel()
	for _, g := range withRuns {
		r := newFixture(t, hermestest.Options{Generation: g})
		for i, images := range [][]runtime.Image{nil, {{MIME: "image/png", Data: []byte("png")}}} {
			req := request("<a> & <b>")
			req.Input.Images = images
			r.begin(req, &recorder{})().wantAnswer(t, "pong")
			body := string(r.requestsTo("/runs")[i].Body)
			check.Contains(t, body, `"<a> & <b>"`)
			check.Lacks(t, body, `\u00`, `"model"`)
		}
	}
}
