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

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/service"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/runtime/arc402"
)

const (
	hiresCheck = "arc402"
	lost       = "; without the socket, threads show little and nobody can decide in Buzz"
	openSocket = "let that user read the token and write to the socket, as docs/hires.md shows"
	// defaultCapacity is the daemon's relay.max_concurrent_agreements, which its socket does not tell.
	defaultCapacity = 10
)

// checkDaemon checks both interfaces of ARC-402's daemon, if one is followed, and who can decide on its hires.
func (d *doctor) checkDaemon(ctx context.Context, s settings.Buzz) {
	if s.Hires.URL == "" {
		return
	}
	daemon := d.app.ARC402(s.Hires)
	wallet, err := daemon.Wallet(ctx)
	if err != nil {
		d.add(hiresCheck, failed, err.Error(), "check "+string(settings.ARC402URL)+", and that the daemon runs as a single process (`arc402 daemon start` or `arc402-daemon --legacy`)")
		return
	}
	d.add(hiresCheck, passed, fmt.Sprintf("%s answers for the wallet %q", daemon.URL, wallet), "")
	if !d.checkDaemonSocket(ctx, daemon, wallet) {
		return
	}
	d.checkServiceReachesDaemon(service.Installed("/"), daemon)
	if len(s.Approvers) == 0 {
		d.add(hiresCheck, warned, "no approver is known, so held hires stay pending", "set BUZZ_HERMES_APPROVERS")
	}
	if d.local.CanRead(daemon.TokenFile()) {
		d.add(hiresCheck, warned, "Hermes's shell can read "+daemon.TokenFile()+", and so could approve hires by itself",
			"run the daemon as a user of its own, and Hermes as neither that user nor root")
	}
}

// checkDaemonSocket reports whether the socket is that of the daemon which works for a wallet.
func (d *doctor) checkDaemonSocket(ctx context.Context, daemon *arc402.Client, wallet string) bool {
	setDir := fmt.Sprintf("set %s, now %s, to the directory with this daemon's daemon.sock and daemon.token", settings.ARC402Dir, daemon.Dir)
	found, err := readDaemonSocket(ctx, daemon)
	switch {
	case errors.Is(err, fs.ErrPermission):
		d.add(hiresCheck, failed, "for this user, "+err.Error()+lost, openSocket)
	case err != nil:
		d.add(hiresCheck, failed, err.Error()+lost, setDir)
	case !strings.EqualFold(found.wallet, wallet):
		d.add(hiresCheck, failed, fmt.Sprintf("%s belongs to another daemon, which works for the wallet %q", daemon.SocketFile(), found.wallet), setDir)
	default:
		d.add(hiresCheck, passed, fmt.Sprintf("%s takes the token; hires that wait for approval: %d", daemon.SocketFile(), len(found.pending)), "")
		if n := len(found.accepted); n >= defaultCapacity {
			d.add(hiresCheck, warned, fmt.Sprintf("%d hires are accepted and not done; from %d on, the daemon by default rejects each new hire, and tells nobody", n, defaultCapacity),
				"tell the daemon which of them are done, as docs/hires.md shows")
		}
		return true
	}
	return false
}

// checkServiceReachesDaemon matters under sudo, where this process can open what the service cannot. Unit may be nil.
func (d *doctor) checkServiceReachesDaemon(unit service.Unit, daemon *arc402.Client) {
	if unit == nil || !unit.Uses(d.app.Source.Installation) || unit.Value("DynamicUser=") != "yes" {
		return
	}
	if saved := d.app.Source.Saved[settings.ARC402Dir]; !filepath.IsAbs(saved) {
		d.add(hiresCheck, failed, "the service has another home directory, and so does not find "+daemon.Dir+lost,
			fmt.Sprintf("put %s=%s in %s", settings.ARC402Dir, daemon.Dir, d.app.Source.File))
	} else if !serviceUser(unit).CanUseSocket(daemon.SocketFile(), daemon.TokenFile()) {
		d.add(hiresCheck, failed, "the service's user cannot open "+daemon.SocketFile()+lost, openSocket)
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

func (d *doctor) checkHiresChannel(ctx context.Context, agent *app.Agent) {
	d.checkPostsIn(ctx, agent, hiresCheck, settings.ARC402Channel, agent.Settings.Hires.Channel, "hires are shown in")
}
