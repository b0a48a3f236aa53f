package record

import (
	"regexp"
	"strings"

	"buzz-hermes-acp/runtime/secret"
	"buzz-hermes-acp/runtime/textutil"
)

const (
	// quoted is what quotes enclose, with the quotes.
	quoted = `'[^'\n]+'|"[^"\n]+"`
	// wordRest is the rest of a shell word that has no quotes.
	wordRest = `[^\s'";&|<>()]*`
	word     = `(` + quoted + `|[^\s'";&|<>()\\]` + wordRest + `)`
	// secretName ends the name of a variable, an option or a field that holds a secret.
	secretName = `(?:pass(?:word|wd|phrase)|[_-]pass|[a-z_-]pwd|secret|token|(?:api|access|secret|private|account|auth|encryption|signing|master|license)[_-]?key|_key|credentials?)`
	// sameCommand is the rest of a command's line up to one of its options.
	sameCommand = `[^\n;&|]*?\s`
)

// credentials match the usual shapes of secrets. The first group of each is the secret itself.
var credentials = []func() *regexp.Regexp{
	textutil.Pattern(`-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\n)*((?:[A-Za-z0-9+/=]{16,}(?:\s|\\n)*)*[A-Za-z0-9+/=]+)`),
	textutil.Pattern(`\b(` + strings.Join([]string{
		`sk-[\w-]{16,}`, `[sr]k_(?:live|test)_\w{10,}`, `gh[pousr]_\w{20,}`, `github_pat_\w{20,}`, `glpat-[\w-]{16,}`, `xox[a-z]-[\w-]{10,}`, `xapp-[\w-]{10,}`,
		`(?:AKIA|ASIA)[A-Z0-9]{16}`, `AIza[\w-]{30,}`, `ya29\.[\w.-]{20,}`, `(?:hf|npm|gsk|dop_v1)_[A-Za-z0-9]{20,}`, `(?:pypi|xai)-[\w-]{30,}`, `hv[sb]\.[\w-]{20,}`,
		`SG\.[\w-]{16,}\.[\w-]{16,}`, `eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`, `nsec1[a-z0-9]{58}`, `AGE-SECRET-KEY-1\w{50,}`,
	}, "|") + `)`),
	textutil.Pattern(`(?:hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/|api\.telegram\.org/bot)([\w/:-]{16,})`),
	textutil.Pattern(`://[^\s/:@'"]*:([^\s/'";|]+)@`),
	textutil.Pattern(`https?://([\w-]{16,})@`),
	textutil.Pattern(`(?i)\b(?:authorization["']?\s*[:=]\s*["']?(?:(?:bearer|basic|token|bot|digest|negotiate) +)?|bearer +)([\w.~+/=-]{7,})`),
	textutil.Pattern(`(?i)\bcookie: *([^\n'"]+)["']`),
	textutil.Pattern(`(?i)[?&](?:key|sig|signature|x-amz-signature)=([\w%.~+/=-]{8,})`),
	textutil.Pattern(`(?i)` + secretName + `(?:\\?["']\]?[ \t]*[:=][ \t]*\\?|=|[ \t]+=[ \t]+|:[ \t]*)` + word),
	textutil.Pattern(`(?i)(?:(?:^|\s)--?[\w-]*|\baws_\w*)` + secretName + `[ \t]+(` + quoted + `|\w` + wordRest + `)`),
	textutil.Pattern(`(?i)\b(?:identified by|password) +('[^'\n]+')`),
	textutil.Pattern(`\b(?:curl|wget|http)\b` + sameCommand + `(?:-u ?|--user[ =])["']?[^\s:'"]*:` + word),
	textutil.Pattern(`\b(?:mysql\w*|mariadb[\w-]*)\b` + sameCommand + `-p` + word),
	textutil.Pattern(`\b(?:sshpass|(?:docker|podman|az) login|mongo\w*)\b` + sameCommand + `-p ?` + word),
	textutil.Pattern(`\bredis-cli\b` + sameCommand + `-a ` + word),
	textutil.Pattern(`\becho +` + word + ` *\| *(?:sudo -S|chpasswd|passwd|[^\n;&|]*--password-stdin)`),
}

// MaskCredentials hides what looks like a token, a key or a password in a command. It leaves what the
// shell would run, or naming a variable PASSWORD would keep a command out of the record.
func MaskCredentials(command string) string {
	for _, pattern := range credentials {
		var out strings.Builder
		var open quoting
		done := 0
		for _, match := range pattern().FindAllStringSubmatchIndex(command, -1) {
			before, value := command[done:match[2]], command[match[2]:match[3]]
			open = open.after(before)
			out.WriteString(before + maskValue(value, open))
			open, done = open.after(value), match[3]
		}
		command = out.String() + command[done:]
	}
	return command
}

// maskValue masks a value, of which it keeps the quotes.
func maskValue(value string, open quoting) string {
	var opening, closing string
	if quote := value[:1]; quote == `'` || quote == `"` {
		opening, closing = quote, quote
		if strings.HasSuffix(value, `\"`) {
			closing = `\"`
		}
	}
	literal := open.after(opening) == '\''
	substitutes := strings.HasPrefix(value[len(opening):], "$") || strings.Contains(value, "$(") || strings.Contains(value, "`")
	leavesQuotes := opening != "" && open.after(opening) == 0 && strings.ContainsAny(value, ";&|")
	if substitutes && !literal || leavesQuotes {
		return value
	}
	return opening + secret.Placeholder + closing
}

// quoting is the quote that is open at some point of a command, or zero.
type quoting byte

func (open quoting) after(text string) quoting {
	for i := 0; i < len(text); i++ {
		switch c := quoting(text[i]); {
		case c == '\\' && open != '\'':
			i++
		case c == open:
			open = 0
		case open == 0 && (c == '\'' || c == '"'):
			open = c
		}
	}
	return open
}
