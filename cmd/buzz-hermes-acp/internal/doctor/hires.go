package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/arc402"
	"buzz-hermes-acp/runtime/nostr"
)

const (
	hiresCheck = "arc402"
	lost       = "; without the socket, threads show little and nobody can decide in Buzz"
	openSocket = "let that user read the token and write to the socket, as docs/hires.md shows"
	// defaultCapacity is the daemon's relay.max_concurrent_agreements, which its socket does not tell.
	defaultCapacity = 10
)

// hireChecks checks both interfaces of ARC-402's daemon, and who can decide on its hires.
type hireChecks struct {
	out    *results
	source settings.Source
	daemon *arc402.Client
}

// check adds nothing if no daemon is followed.
func (c hireChecks) check(ctx context.Context, approvers []nostr.PubKey, local localhermes.Hermes) {
	if c.daemon.URL == "" {
		return
	}
	wallet, err := c.daemon.Wallet(ctx)
	if err != nil {
		c.out.add(hiresCheck, failed, err.Error(), "check "+string(settings.ARC402URL)+", and that the daemon runs as a single process (`arc402 daemon start` or `arc402-daemon --legacy`)")
		return
	}
	c.out.add(hiresCheck, passed, fmt.Sprintf("%s answers for the wallet %q", c.daemon.URL, wallet), "")
	if !c.checkSocket(ctx, wallet) {
		return
	}
	c.checkServiceReachesDaemon(service.Installed("/"))
	if len(approvers) == 0 {
		c.out.add(hiresCheck, warned, "no approver is known, so held hires stay pending", "set BUZZ_HERMES_APPROVERS")
	}
	if local.CanRead(c.daemon.TokenFile()) {
		c.out.add(hiresCheck, warned, "Hermes's shell can read "+c.daemon.TokenFile()+", and so could approve hires by itself",
			"run the daemon as a user of its own, and Hermes as neither that user nor root")
	}
}

// checkSocket reports whether the socket is that of the daemon which works for a wallet.
func (c hireChecks) checkSocket(ctx context.Context, wallet string) bool {
	setDir := fmt.Sprintf("set %s, now %s, to the directory with this daemon's daemon.sock and daemon.token", settings.ARC402Dir, c.daemon.Dir)
	found, err := readDaemonSocket(ctx, c.daemon)
	switch {
	case errors.Is(err, fs.ErrPermission):
		c.out.add(hiresCheck, failed, "for this user, "+err.Error()+lost, openSocket)
	case err != nil:
		c.out.add(hiresCheck, failed, err.Error()+lost, setDir)
	case !strings.EqualFold(found.wallet, wallet):
		c.out.add(hiresCheck, failed, fmt.Sprintf("%s belongs to another daemon, which works for the wallet %q", c.daemon.SocketFile(), found.wallet), setDir)
	default:
		c.out.add(hiresCheck, passed, fmt.Sprintf("%s takes the token; hires that wait for approval: %d", c.daemon.SocketFile(), len(found.pending)), "")
		if n := len(found.accepted); n >= defaultCapacity {
			c.out.add(hiresCheck, warned, fmt.Sprintf("%d hires are accepted and not done; from %d on, the daemon by default rejects each new hire, and tells nobody", n, defaultCapacity),
				"tell the daemon which of them are done, as docs/hires.md shows")
		}
		return true
	}
	return false
}

// checkServiceReachesDaemon matters under sudo, where this process can open what the service cannot. Unit may be nil.
func (c hireChecks) checkServiceReachesDaemon(unit service.Unit) {
	if unit == nil || !unit.Uses(c.source.Installation) || unit.Value("DynamicUser=") != "yes" {
		return
	}
	if saved := c.source.Saved[settings.ARC402Dir]; !filepath.IsAbs(saved) {
		c.out.add(hiresCheck, failed, "the service has another home directory, and so does not find "+c.daemon.Dir+lost,
			fmt.Sprintf("put %s=%s in %s", settings.ARC402Dir, c.daemon.Dir, c.source.File))
	} else if !serviceUser(unit).CanUseSocket(c.daemon.SocketFile(), c.daemon.TokenFile()) {
		c.out.add(hiresCheck, failed, "the service's user cannot open "+c.daemon.SocketFile()+lost, openSocket)
	}
}

// serviceUser returns the user that systemd makes for a unit. That owns no file, so only its groups count.
func serviceUser(unit service.Unit) *localhermes.User {
	const dynamicID = 61184 // the first that systemd gives out
	u := &localhermes.User{ID: dynamicID, Groups: []int{dynamicID}}
	for _, line := range unit {
		if names, found := strings.CutPrefix(line, "SupplementaryGroups="); found {
			for name := range strings.FieldsSeq(names) {
				if group, err := user.LookupGroup(name); err == nil {
					name = group.Gid
				}
				if id, err := strconv.Atoi(name); err == nil {
					u.Groups = append(u.Groups, id)
				}
			}
		}
	}
	return u
}

// daemonState is what a daemon's socket says.
type daemonState struct {
	wallet            string
	pending, accepted []arc402.Hire
}

func readDaemonSocket(ctx context.Context, daemon *arc402.Client) (s daemonState, err error) {
	conn, err := daemon.Dial(ctx)
	if err != nil {
		return s, err
	}
	defer conn.Close()
	if s.wallet, err = conn.Wallet(); err != nil {
		return s, err
	}
	if s.pending, err = conn.Pending(); err != nil {
		return s, err
	}
	s.accepted, err = conn.Active()
	return s, err
}
