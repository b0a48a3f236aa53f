package secret

// Regular expressions for secrets that are not ours, and that can be told by their shape alone. Neither has a capturing group.
const (
	// KnownToken matches the tokens and keys of well-known services. It matches no character that means anything to a shell.
	KnownToken = `\b(?:sk-[\w-]{16,}|[sr]k_(?:live|test)_\w{10,}|(?:gh[pousr]|github_pat)_\w{10,}|(?:glpat|xox[a-z]|xapp)-[\w-]{10,}` +
		`|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|(?:ya29|hv[sb])\.[\w.-]{20,}|(?:sk|hf|npm|gsk|dop_v1)_[A-Za-z0-9]{20,}|(?:pypi|xai)-[\w-]{30,}` +
		`|SG\.[\w-]{16,}\.[\w-]{16,}|eyJ[\w-]{8,}(?:\.[\w=-]*){0,2}|nsec1[a-z0-9]{58}|AGE-SECRET-KEY-1\w{50,})`
	// KeyHeader matches the first line of a private key in PEM or PGP form.
	KeyHeader = `-----BEGIN[A-Z ]*PRIVATE KEY[A-Z ]*-----`
)
