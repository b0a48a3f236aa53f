package arc402

import (
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/check"
)

func TestEventsOfBothDaemonsAreRead(t *testing.T) {
	root := "0x" + strings.Repeat("ab", 32)
	for _, c := range []struct {
		name, data string
		want       Event
	}{
		{"job_started", `{"id":"7","harness":"worker"}`, Event{Job: &Job{Agreement: "7", Status: Running}}},
		{"job_started", `{"agreementId":"7","hirer":"0x1","status":"pending_approval"}`, Event{Hire: &Hire{ID: "7", Hirer: "0x1", Status: Pending}}},
		{"job_completed", `{"agreementId":"7","rootHash":"` + root + `"}`, Event{Job: &Job{Agreement: "7", Status: Completed, Root: root}}},
		{"deliverable_committed", `{"id":"7","hash":"@everyone"}`, Event{Job: &Job{Agreement: "7", Status: Completed}}},
	} {
		got, known := parseEvent(c.name, []byte(c.data))
		check.Equal(t, c.data+" is known", known, true)
		check.Equal(t, c.data, got, c.want)
	}
}

func TestNonsenseIsNoEvent(t *testing.T) {
	for _, c := range [][2]string{
		{"hire_proposed", `not json`}, {"hire_proposed", `{}`}, {"hire_proposed", `{"id":7}`}, {"hire_proposed", `null`},
		{"hire_proposed", `{"id":"` + strings.Repeat("x", maxID+1) + `"}`}, {"job_failed", `{"reason":"x"}`}, {"weather", `{"id":"7"}`},
	} {
		_, known := parseEvent(c[0], []byte(c[1]))
		check.Equal(t, c[1]+" is known", known, false)
	}
}

func TestAHireIsKeptWithinBounds(t *testing.T) {
	long := strings.Repeat("é", 1<<19)
	h, usable := hireRow{ID: "h", Hirer: long, Task: long, Price: "0.00", Deadline: 1e300, CreatedMs: 1}.hire()
	check.Equal(t, "usable", usable, true)
	check.Equal(t, "lengths", []int{len(h.Hirer), len(h.Task), len(h.Price)}, []int{maxField, MaxTask, 0})
	check.Equal(t, "deadline", h.Deadline, time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC))
}
