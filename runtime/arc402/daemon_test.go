package arc402_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/arc402/arc402test"
	"buzz-hermes-acp/runtime/check"
)

// onBoth runs a case on the fake and on the real daemon, so that they cannot drift apart.
func onBoth(t *testing.T, opts arc402test.Options, test func(*testing.T, arc402test.Daemon)) {
	t.Run("fake", func(t *testing.T) { test(t, arc402test.StartFake(t, opts)) })
	t.Run("bundled fake", func(t *testing.T) {
		opts := opts
		opts.Bundled = true
		test(t, arc402test.StartFake(t, opts))
	})
	t.Run("real", func(t *testing.T) { test(t, arc402test.StartReal(t, opts)) })
}

// follow returns a daemon's events, from now on.
func follow(t *testing.T, d arc402test.Daemon) <-chan arc402.Event {
	events, opened := make(chan arc402.Event, 100), make(chan error, 2)
	go func() {
		opened <- d.Client().Follow(t.Context(), func() { opened <- nil }, func(e arc402.Event) { events <- e })
	}()
	check.NoError(t, <-opened)
	return events
}

func next(t *testing.T, events <-chan arc402.Event) (e arc402.Event) {
	t.Helper()
	select {
	case e = <-events:
	case <-time.After(check.Timeout):
		t.Fatal("no event came")
	}
	return e
}

func TestAHeldHireIsListedUntilItIsDecidedOnce(t *testing.T) {
	onBoth(t, arc402test.Options{}, func(t *testing.T, d arc402test.Daemon) {
		events, conn := follow(t, d), arc402test.Connect(t, d)
		check.Equal(t, "the wallets", []string{check.Must(conn.Wallet()), check.Must(d.Client().Wallet(t.Context()))}, []string{arc402test.Wallet, arc402test.Wallet})
		check.Equal(t, "status", arc402test.Send(t, d, arc402test.NewOffer("7", "Zürich\n\"quoted\"")), arc402.Pending)
		arc402test.Send(t, d, arc402test.NewOffer("8", "another"))
		want := arc402.Hire{ID: "h7", Hirer: arc402test.Hirer, Capability: "research", Price: "0.05"}
		if d.Bundled() {
			want.ID, want.Status = "7", arc402.Pending
		}
		check.Equal(t, "the event", *next(t, events).Hire, want)

		pending := check.Must(conn.Pending())
		check.Equal(t, "how many wait", len(pending), 2)
		check.Equal(t, "listed", pending[0].Listed(), true)
		check.Equal(t, "the first", pending[0], arc402.Hire{
			ID: "h7", Agreement: "7", Hirer: arc402test.Hirer, Capability: "research", Price: "0.05", Deadline: time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC),
			Task: "Zürich\n\"quoted\"", Status: arc402.Pending, Created: pending[0].Created, Updated: pending[0].Created,
		})
		check.NoError(t, conn.Approve("h7"))
		check.NoError(t, conn.Reject("h8", "too dear"))
		for _, err := range []error{conn.Approve("h7"), conn.Approve("h8"), conn.Reject("h7", ""), conn.Approve("h9")} {
			check.Equal(t, "a second decision is refused", arc402.IsRefusal(err), true)
		}
		check.Eventually(t, "the chain has the acceptance", func() bool { return len(d.Accepted()) > 0 })
		rejected := check.Must(conn.Hire("h8"))
		check.Equal(t, "the rejection", []string{string(rejected.Status), rejected.Reason}, []string{"rejected", "too dear"})
		check.Equal(t, "active", check.Must(conn.Active())[0].ID, "h7")
		check.Equal(t, "pending hires and jobs", len(check.Must(conn.Pending()))+len(check.Must(conn.Jobs())), 0) // an approval starts no job
		check.Equal(t, "accepted", d.Accepted(), []string{"7"})
		_, err := conn.Hire("h9")
		check.ErrorIs(t, err, arc402.ErrUnknownHire)
	})
}

func TestAHireThatThePolicyRejectsIsInNoList(t *testing.T) {
	onBoth(t, arc402test.Options{}, func(t *testing.T, d arc402test.Daemon) {
		events, conn, dear := follow(t, d), arc402test.Connect(t, d), arc402test.NewOffer("1", "")
		dear.Price = "5"
		check.Equal(t, "status", arc402test.Send(t, d, dear), arc402.Rejected)
		arc402test.Send(t, d, arc402test.Offer{ID: "bare", Hirer: arc402test.Hirer})
		check.Equal(t, "the first event", next(t, events).Hire.ID, "bare")
		pending := check.Must(conn.Pending())
		check.Equal(t, "pending", pending, []arc402.Hire{{ID: "bare", Hirer: arc402test.Hirer, Status: arc402.Pending, Created: pending[0].Created, Updated: pending[0].Created}})
	})
}

func TestAJobEndsInARootHashOrAnError(t *testing.T) {
	work := func(_ context.Context, prompt string) (string, error) {
		if strings.Contains(prompt, "impossible") {
			return "", errors.New("out of credit")
		}
		return "the report", nil
	}
	onBoth(t, arc402test.Options{AutoAccept: true, Work: work}, func(t *testing.T, d arc402test.Daemon) {
		events, conn := follow(t, d), arc402test.Connect(t, d)
		arc402test.Send(t, d, arc402test.NewOffer("1", "write a report"))
		id, job := "h1", arc402.Job{Agreement: "1", Status: arc402.Completed}
		if d.Bundled() {
			id, job = "1", arc402.Job{Agreement: "1", Capability: "research", Status: arc402.Running}
		}
		check.Equal(t, "the hire's event", next(t, events).Hire.ID, id)
		check.Equal(t, "the job's first event", *next(t, events).Job, job)
		root := next(t, events).Job.Root
		check.Matches(t, root, `^0x[0-9a-f]{64}$`)
		check.Eventually(t, "the hire is complete", func() bool { return check.Must(conn.Hire("h1")).Status == arc402.Complete })

		arc402test.Send(t, d, arc402test.NewOffer("2", "do the impossible"))
		next(t, events)
		if d.Bundled() {
			check.Equal(t, "the job's start", next(t, events).Job.Status, arc402.Running)
		}
		check.Contains(t, next(t, events).Job.Error, "out of credit")
		reason, _ := check.Must(conn.Hire("h2")).WorkerError()
		check.Contains(t, reason, "out of credit")
		jobs := check.Must(conn.Jobs())
		check.Equal(t, "jobs", jobs, []arc402.Job{
			{Agreement: "1", Capability: "research", Status: arc402.Completed, Root: root, Ended: jobs[0].Ended},
			{Agreement: "2", Capability: "research", Status: arc402.Failed, Error: reason, Ended: jobs[1].Ended},
		})
		check.Equal(t, "it ended just now", time.Since(jobs[0].Ended) < time.Hour, true)

		d.Stop()
		_, err := d.Client().Dial(t.Context())
		check.ErrorIs(t, err, arc402.ErrNoSocket)
		d.Start()
		conn = arc402test.Connect(t, d)
		check.Equal(t, "jobs after a restart", len(check.Must(conn.Jobs())), 0)
		check.Equal(t, "the stored root", check.Must(d.Client().Root(t.Context(), check.Must(conn.Hire("h1")))), root)
		check.Equal(t, "the root of no delivery", check.Must(d.Client().Root(t.Context(), arc402.Hire{Agreement: "3"})), "")
	})
}

func TestAnApprovedHireTakesRoomUntilItIsReportedAsDelivered(t *testing.T) {
	onBoth(t, arc402test.Options{}, func(t *testing.T, d arc402test.Daemon) {
		conn := arc402test.Connect(t, d)
		for agreement := range strings.SplitSeq("0123456789", "") {
			arc402test.Send(t, d, arc402test.NewOffer(agreement, "work"))
			check.NoError(t, conn.Approve("h"+agreement))
		}
		check.Equal(t, "the eleventh", arc402test.Send(t, d, arc402test.NewOffer("11", "work")), arc402.Rejected)
		arc402test.ReportDelivery(t, d, "7", "")
		check.Equal(t, "the twelfth", arc402test.Send(t, d, arc402test.NewOffer("12", "work")), arc402.Pending)
	})
}

func TestAStrangersReportOfADeliveryIsNoEvent(t *testing.T) {
	onBoth(t, arc402test.Options{}, func(t *testing.T, d arc402test.Daemon) {
		events := follow(t, d)
		arc402test.ReportDelivery(t, d, "7", "0x"+strings.Repeat("ab", 32))
		arc402test.Send(t, d, arc402test.NewOffer("8", "work"))
		check.Equal(t, "the first event's job", next(t, events).Job, (*arc402.Job)(nil))
	})
}

func TestAHireThatNoCommandCanNameIsLeftOut(t *testing.T) {
	onBoth(t, arc402test.Options{}, func(t *testing.T, d arc402test.Daemon) {
		conn := arc402test.Connect(t, d)
		for _, id := range []string{"", "a\ufffd"} {
			check.Equal(t, "status", arc402test.Send(t, d, arc402test.Offer{ID: id, Agreement: "7", Hirer: arc402test.Hirer}), arc402.Pending)
		}
		check.ErrorIs(t, conn.Approve(""), arc402.Refusal("id required"))
		check.Equal(t, "pending", len(check.Must(conn.Pending())), 0)
	})
}

func TestAWrongTokenIsRefused(t *testing.T) {
	onBoth(t, arc402test.Options{}, func(t *testing.T, d arc402test.Daemon) {
		check.NoError(t, os.WriteFile(d.Client().TokenFile(), []byte("an-old-token\n"), 0o600))
		_, err := d.Client().Dial(t.Context())
		check.ErrorIs(t, err, arc402.Refusal("unauthorized"))
	})
}

func TestApprovingAHireWithoutAnAgreementEndsTheDaemon(t *testing.T) {
	onBoth(t, arc402test.Options{}, func(t *testing.T, d arc402test.Daemon) {
		arc402test.Send(t, d, arc402test.Offer{ID: "bare", Hirer: arc402test.Hirer})
		err := arc402test.Connect(t, d).Approve("bare")
		check.Equal(t, "it failed, and was not refused", err != nil && !arc402.IsRefusal(err), true)
		check.Eventually(t, "the daemon is down", func() bool {
			_, err := d.Client().Dial(t.Context())
			return errors.Is(err, arc402.ErrNoSocket)
		})
		d.Stop()
		d.Start()
		check.Equal(t, "status", check.Must(arc402test.Connect(t, d).Hire("bare")).Status, arc402.Accepted)
	})
}
