package settings

import (
	"errors"
	"strings"

	"buzz-hermes-acp/runtime/transport"
)

// Files holds the settings of the exchange and of transcription.
type Files struct {
	Dir string
	// ServeURL is a serve command on the Hermes host, and ServeToken opens /files there. It is used in place of Dir.
	ServeURL, ServeToken string

	TranscribeURL, TranscribeKey, TranscribeModel string
}

// Link is the serve command on the Hermes host to which projects are lent, and its token. Both are set, or neither.
type Link struct{ URL, Token string }

// serve reads the settings of files and of the link, which share an address.
func (s Source) serve(r *reader) (f Files, link Link) {
	f = Files{Dir: r.directory(FilesDir), TranscribeModel: r.text("BUZZ_HERMES_TRANSCRIBE_MODEL")}
	f.TranscribeURL, f.TranscribeKey = s.service(r, "BUZZ_HERMES_TRANSCRIBE_URL", "BUZZ_HERMES_TRANSCRIBE_API_KEY")
	address := strings.TrimSuffix(r.httpURL(ServeURL, "; its tokens have settings of their own"), "/files")
	if address == "" {
		return f, link
	}
	if f.ServeToken = s.keyFor(r, ServeURL, FilesToken); f.ServeToken != "" {
		f.ServeURL = address
	}
	if link.Token = s.keyFor(r, ServeURL, ACPToken); link.Token != "" {
		link.URL = address
	}
	if f.ServeToken == "" && link.Token == "" {
		r.fail(FilesToken, "must be set beside %s, to the token of that serve command. To lend only a project, set %s", ServeURL, ACPToken)
	}
	return f, link
}

// service reads the address of an HTTP service, if that is set, and its key.
func (s Source) service(r *reader, urlName, keyName Name) (address, key string) {
	if address = r.httpURL(urlName, "; the key goes in "+string(keyName)); address == "" {
		return "", ""
	}
	return address, s.keyFor(r, urlName, keyName)
}

// keyFor reads the key of a service. A saved key is only for the saved address.
func (s Source) keyFor(r *reader, urlName, keyName Name) string {
	keys := s.reader()
	if strings.TrimRight(clean(s.Saved[urlName]), "/") != strings.TrimRight(r.text(urlName), "/") {
		keys.layers = []Values{s.Env}
	}
	key := keys.secret(keyName)
	r.problems = append(r.problems, keys.problems...)
	return key
}

// httpURL reads an address, and drops any slash at its end. Hint ends the error for one that holds credentials.
func (r *reader) httpURL(name Name, hint string) string {
	address := strings.TrimRight(r.text(name), "/")
	if r.text(name) == "" {
		return ""
	}
	switch _, err := transport.ParseAddress(address); {
	case errors.Is(err, transport.ErrCredentials):
		r.fail(name, "%v%s", err, hint)
	case err != nil:
		r.fail(name, "%v", err)
	default:
		return address
	}
	return ""
}
