package doctor

import (
	"context"
	"fmt"

	"buzz-hermes-acp/cmd/buzz-hermes-acp/internal/settings"
)

// checkFiles checks that files can be written to the exchange and, where that can be seen, that Hermes can reach them.
func (d *doctor) checkFiles(ctx context.Context) {
	const name = "files"
	store, s := d.app.FileStore(), d.app.Core.Files
	if store == nil {
		d.add(name, skipped, fmt.Sprintf("only images and short text files are read; %s or %s passes any file both ways", settings.FilesDir, settings.ServeURL), "")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	path, err := store.Check(ctx)
	switch {
	case err != nil && s.ServeURL != "":
		d.add(name, failed, err.Error(), fmt.Sprintf("on the Hermes host, run `%s serve` with the same %s and a %s that it can write to",
			settings.Program, settings.FilesToken, settings.FilesDir))
	case s.ServeURL != "":
		d.add(name, passed, fmt.Sprintf("%s keeps files in %s", s.ServeURL, path), "")
	case err != nil:
		d.add(name, failed, s.Dir+": "+err.Error(), "let this user write there, or name another directory in "+string(settings.FilesDir))
	default:
		d.checkHermesSees(name, path)
	}
}

func (d *doctor) checkHermesSees(name, dir string) {
	if d.app.Core.Provider != nil {
		d.add(name, passed, dir+" is writable", "")
		return
	}
	switch user := d.app.LocalHermes().User; {
	case user == nil:
		d.add(name, passed, dir+" is writable. Hermes must see it at the same path, which cannot be checked from here", "")
	case !user.CanEnter(dir):
		d.add(name, failed, "Hermes's user cannot enter "+dir, "give the directory a group that both users are in, and mode 2770")
	default:
		d.add(name, passed, dir+" is writable, and Hermes's user can enter it", "")
	}
}
