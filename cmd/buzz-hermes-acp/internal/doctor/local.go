package doctor

import (
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/app"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/localhermes"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/setup"
)

func (d *doctor) checkApprovals() {
	const name = "approvals"
	config := d.local.Config()
	problem, fix := setup.ApprovalsProblem(config)
	switch {
	case config == nil:
		d.add(name, skipped, "Hermes's config.yaml cannot be read from here; to check approvals.mode, Markdown and the tools, run doctor on its machine, as its user or with sudo", "")
	case problem != "":
		d.add(name, failed, "Buzz turns and jobs are refused, because "+problem, fix)
	case config.Yolo() && config.Mode() != localhermes.Off:
		d.add(name, warned, "Hermes is in yolo mode, and asks about no command", "take HERMES_YOLO_MODE out of its .env and its environment, and restart it without --yolo")
	case config.Mode() != localhermes.Manual:
		d.add(name, warned, "approvals.mode is "+string(config.Mode())+", so dangerous commands can run without a person's yes",
			"unless you want that, set approvals.mode to `manual` in "+config.Path)
	default:
		d.add(name, passed, "approvals.mode is "+string(config.Mode())+" in "+config.Path, "")
	}
}

func (d *doctor) checkKeyPrivacy(s settings.Buzz) {
	const name, service = "key", "set the agent up as a service, which has a user and a key of its own: `" + app.ServiceCommand + "`"
	local := d.local
	how := app.KeyExposure(d.app.Source, local, s)
	if how != "" && s.GuardKey {
		d.add(name, failed, "Hermes's shell can read the key, because "+how+"; relay and serve refuse to start", app.KeyRemedies)
		return
	}
	for _, file := range d.app.Source.FilesWithKey(s.Identity) {
		if isShared(file) {
			d.add(name, warned, "other users can read the key in "+file, makePrivate(file))
			return
		}
	}
	switch {
	case how != "":
		fix := service
		if local.User != nil && local.User.ID == 0 {
			fix = "run Hermes as a user other than root, and " + service
		}
		d.add(name, warned, "Hermes is local and its shell can read the key, because "+how+"; "+string(settings.SameUser)+" accepts that", fix)
	case local.InContainer():
		d.add(name, passed, "Hermes is in a container that does not reach the key", "")
	case local.User != nil:
		d.add(name, passed, "Hermes runs as another user", "")
	case local.Place == localhermes.Unseen:
		d.add(name, warned, "if Hermes runs as this user, its shell can read the key", service)
	case local.Place == localhermes.Forwarded:
		d.add(name, passed, "Hermes is in a container or behind a proxy, and is not this user's", "")
	default:
		d.add(name, passed, "Hermes does not run on this machine", "")
	}
}
