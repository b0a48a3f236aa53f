package hermes

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"buzz-hermes-acp/runtime/check"
)

// changingTranscript serves the rows numbered from first to last, and calls change after each reply.
type changingTranscript struct {
	first, last int
	paging      bool
	change      func(*changingTranscript)
}

func (c *changingTranscript) RoundTrip(req *http.Request) (*http.Response, error) {
	from, to, pagination := c.first, c.last, ""
	if c.paging {
		limit, offset := check.Must(strconv.Atoi(req.URL.Query().Get("limit"))), check.Must(strconv.Atoi(req.URL.Query().Get("offset")))
		from, to, pagination = max(c.first, c.last-offset-limit+1), c.last-offset, `,"pagination":{"order":"latest"}`
	}
	var rows []string
	for id := from; id <= to; id++ {
		rows = append(rows, fmt.Sprintf(`{"id":%d}`, id))
	}
	c.change(c)
	body := `{"data":[` + strings.Join(rows, ",") + `]` + pagination + `}`
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))}, nil
}

// read returns the ids of the first and last row, and fails unless those between are there in order.
func (c *changingTranscript) read(t *testing.T, enough func(row) bool) (first, last int, err error) {
	past, err := New(Options{URL: "http://hermes.test", HTTP: &http.Client{Transport: c}}).client.transcript(t.Context(), "s", enough)
	if err != nil {
		return 0, 0, err
	}
	first = check.Must(strconv.Atoi(string(past.rows[0].ID)))
	for i, r := range past.rows {
		if string(r.ID) != strconv.Itoa(first+i) {
			t.Fatalf("row %d has the id %s, and the first has %d", i, r.ID, first)
		}
	}
	return first, first + len(past.rows) - 1, nil
}

func TestRowsThatArriveBetweenPagesHideNone(t *testing.T) {
	t.Parallel()
	sizes := rapid.SampledFrom([]int{1, shortPage - 1, shortPage, fullPage - 1, fullPage, fullPage + 1, 2*fullPage - 2, 1200})
	rapid.Check(t, func(r *rapid.T) {
		stored, bursts := sizes.Draw(r, "rows"), rapid.SliceOfN(sizes, 0, 3).Draw(r, "bursts")
		server := &changingTranscript{first: 1, last: stored, paging: true, change: func(c *changingTranscript) {
			if len(bursts) > 0 {
				c.last, bursts = c.last+bursts[0], bursts[1:]
			}
		}}
		var enough func(row) bool
		if rapid.Bool().Draw(r, "looks for a row") {
			enough = func(r row) bool { return r.ID == "1" }
		}
		first, last, err := server.read(t, enough)
		check.NoError(r, err)
		check.Equal(r, "rows", []int{first, last}, []int{1, stored})
	})
}

func TestServerWithoutPagingIsReadWholeWhateverItsLength(t *testing.T) {
	t.Parallel()
	for _, stored := range []int{shortPage, fullPage, fullPage + 1} {
		for _, enough := range []func(row) bool{nil, func(row) bool { return false }} {
			first, last, err := (&changingTranscript{first: 1, last: stored, change: func(*changingTranscript) {}}).read(t, enough)
			check.NoError(t, err)
			check.Equal(t, "rows", []int{first, last}, []int{1, stored})
		}
	}
}

func TestTranscriptThatIsRewrittenBetweenPagesIsReadAgain(t *testing.T) {
	t.Parallel()
	rewrites := 1
	server := &changingTranscript{first: 1, last: 600, paging: true, change: func(c *changingTranscript) {
		if rewrites != 0 {
			c.first, c.last, rewrites = c.first+1000, c.last+1000, rewrites-1
		}
	}}
	first, last, err := server.read(t, nil)
	check.NoError(t, err)
	check.Equal(t, "rows", []int{first, last}, []int{1001, 1600})
	rewrites = -1
	_, _, err = server.read(t, nil)
	check.Contains(t, fmt.Sprint(err), "rewrit")
}
