package settings

// Hires holds the settings for following an ARC-402 daemon. It is the zero value if none is followed.
type Hires struct {
	URL     string
	Channel string // a name or an id
	Dir     string // holds the daemon's socket and token
}

func (r *reader) hires() Hires {
	switch hasURL, hasChannel := r.given(ARC402URL) != "", r.given(ARC402Channel) != ""; {
	case !hasURL && !hasChannel:
		return Hires{}
	case !hasURL:
		r.fail(ARC402URL, "is not set, but %s is; give the daemon's address, such as http://127.0.0.1:4402", ARC402Channel)
	case !hasChannel:
		r.fail(ARC402Channel, "is not set, but %s is; give the name or id of the channel in which hires are shown", ARC402URL)
	}
	return Hires{URL: r.httpURL(ARC402URL, ""), Channel: r.text(ARC402Channel), Dir: r.path(ARC402Dir)}
}
