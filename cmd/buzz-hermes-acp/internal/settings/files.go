package settings

import (
	"net/url"
	"strings"
)

// Files holds the settings of the exchange and of transcription.
type Files struct {
	Dir string
	// ServeURL is a serve command on the Hermes host, and ServeToken opens /files there. It is used in place of Dir.
	ServeURL, ServeToken string

	TranscribeURL, TranscribeKey, TranscribeModel string
}

func (s Source) files(r *reader) Files {
	f := Files{Dir: r.directory(FilesDir), TranscribeModel: r.text("BUZZ_HERMES_TRANSCRIBE_MODEL")}
	f.ServeURL, f.ServeToken = s.service(r, ServeURL, FilesToken)
	f.TranscribeURL, f.TranscribeKey = s.service(r, "BUZZ_HERMES_TRANSCRIBE_URL", "BUZZ_HERMES_TRANSCRIBE_API_KEY")
	f.ServeURL = strings.TrimSuffix(f.ServeURL, "/files")
	if f.ServeURL != "" && f.ServeToken == "" {
		r.fail(FilesToken, "must be set beside %s, to the token of that serve command", ServeURL)
	}
	return f
}

// service reads the address of an HTTP service, if that is set, and its key. A saved key is only for the saved address.
func (s Source) service(r *reader, urlName, keyName Name) (address, key string) {
	address = r.httpURL(urlName, "; the key goes in "+string(keyName))
	if address == "" {
		return "", ""
	}
	keys := s.reader()
	if strings.TrimRight(clean(s.Saved[urlName]), "/") != address {
		keys.layers = []Values{s.Env}
	}
	key = keys.secret(keyName)
	r.problems = append(r.problems, keys.problems...)
	return address, key
}

// httpURL reads an address, and drops any slash at its end. Hint ends the error for one that holds credentials.
func (r *reader) httpURL(name Name, hint string) string {
	address := strings.TrimRight(r.text(name), "/")
	// The value is not repeated, since it may hold a password.
	switch u, err := url.Parse(address); {
	case address == "":
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		r.fail(name, "expected an http or https URL")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		r.fail(name, "must hold no credentials, query or fragment%s", hint)
	default:
		return address
	}
	return ""
}
