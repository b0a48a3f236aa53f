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
	// secretVariable is a name in capitals, of which one part says that it holds a secret.
	secretVariable = `\b(?:[A-Z0-9]+_)*(?:[A-Z]*(?:PASS|PASSWORD|SECRET|TOKEN)|PW|PAT|KEY|AUTH)\d*(?:_[A-Z0-9]+)*`
	// authorization is that header up to its value.
	authorization = `authorization["']?\s*[:=]\s*["']?`
	// sameCommand is the rest of a command up to one of its options, across quotes and continued lines.
	sameCommand = `(?:[^\n;&|]|\\\n|` + quoted + `)*?\s`
	// readsPassword is a command that takes a password from its input.
	readsPassword = `(?:sudo -S|(?:sudo )?(?:ch)?passwd|[^\n;&|]*--password-stdin)`
)

// credentials match the usual shapes of secrets. The first group of each is the secret itself.
var credentials = []func() *regexp.Regexp{
	textutil.Pattern(secret.KeyHeader + `(?:\s|\\n)*((?:[A-Za-z0-9+/=]{16,}(?:\s|\\n)*)*[A-Za-z0-9+/=]+)`),
	textutil.Pattern(`(` + secret.KnownToken + `)`),

	// In URLs and headers.
	textutil.Pattern(`(?:hooks\.slack\.com/services/|discord(?:app)?\.com/api/webhooks/|api\.telegram\.org/bot)([\w/:-]{16,})`),
	textutil.Pattern(`://[^\s/:@'"]*:([^\s/'";|]+)@`),
	textutil.Pattern(`https?://([\w-]{16,})@`),
	textutil.Pattern(`(?i)\b(?:` + authorization + `(?:basic|token|bot|digest|negotiate|(?:api-?)?key)|bearer) +([\w.~+/=-]{7,})`),
	textutil.Pattern(`(?im)\b` + authorization + `([\w.~+/=-]{7,})(?:[\\'"]|$)`),
	textutil.Pattern(`(?i)\bcookie: *([^\n'"]+)["']`),
	textutil.Pattern(`(?i)["'][\w-]+-(?:key|auth): *([^\s'"]+)["']`),
	textutil.Pattern(`(?i)[?&](?:key|sig|signature|x-amz-signature)=([\w%.~+/=-]{8,})`),

	// After a name that says so.
	textutil.Pattern(`(?i)` + secretName + `(?:\\?["']\]?[ \t]*[:=][ \t]*\\?|=|[ \t]+=[ \t]+|:[ \t]*)` + word),
	textutil.Pattern(secretVariable + `=(` + quoted + `|[^\s'";&|<>()\\/.~]` + wordRest + `)`),
	textutil.Pattern(`(?i)(?:(?:^|\s)--?[\w-]*|\baws_\w*|\bconfig(?: set| --\w+)? [\w./:-]*)` + secretName + `[ \t]+(` + quoted + `|\w` + wordRest + `)`),
	textutil.Pattern(`(?i)\b(?:identified by|password) +('[^'\n]+')`),
	textutil.Pattern(`;(?i:pwd)=` + word),
	textutil.Pattern(`\b(?i:\w*auth)=?\( *(?:` + quoted + `), *(` + quoted + `)`),

	// Where a well-known program takes a password.
	argument(`curl|wget|http`, `(?:-[A-Za-z]*u ?|--user[ =])["']?[^\s:'"]*:`),
	argument(`curl`, `(?:-b|--cookie) ["']?[\w-]+=`),
	argument(`mysql\w*|mariadb[\w-]*|7z[az]?|(?:un)?rar`, `-p`),
	argument(`sshpass|(?:docker|podman|az) login|mongo\w*`, `-p ?`),
	argument(`sqlcmd|(?:un)?zip`, `-P ?`),
	argument(`redis-cli`, `(?:-a|(?i:auth)) `),
	argument(`ldap\w+`, `-w `),
	argument(`openssl`, `pass:`),
	argument(`smbclient`, `-U ?[^\s%]*%`),
	textutil.Pattern(`\bhtpasswd +-[A-Za-z]*b[A-Za-z]* +\S+ +\S+ +` + word),
	textutil.Pattern(`\b(?:echo(?: -[ne]+)?|printf(?: ["']?%s\S*)?) +` + word + ` *\| *` + readsPassword),
	textutil.Pattern(readsPassword + `[^\n;&|<]*<<< *` + word),
}

// argument matches the word that follows an option of one of some programs.
func argument(programs, option string) func() *regexp.Regexp {
	return textutil.Pattern(`\b(?:` + programs + `)\b` + sameCommand + option + word)
}

var (
	// shellWord matches a word that may be made of several quoted and escaped parts. It also ends where a
	// value ends in JSON or in a script.
	shellWord = textutil.Pattern(`^(?:\\.|'[^'\n]*'|"(?:\\.|[^"\\\n])*"|[^\s'";&|<>(),}\]\\])+`)
	// separator matches what could end a command.
	separator = textutil.Pattern(`[^\\][;&|]`)
)

// maskCredentials hides what looks like a token, a key or a password in a command. It leaves what the
// shell would run, or naming a variable PASSWORD would keep a command out of the record.
func maskCredentials(command string) string {
	for _, pattern := range credentials {
		var out strings.Builder
		var open quoting
		done := 0
		for _, match := range pattern().FindAllStringSubmatchIndex(command, -1) {
			start := match[2]
			if start < done { // it is part of the word before
				continue
			}
			before, value := command[done:start], command[start:match[3]]
			open = open.after(before)
			if open == 0 {
				value = wholeWord(value, command[start:])
			}
			out.WriteString(before + maskValue(value, open))
			open, done = open.after(value), start+len(value)
		}
		command = out.String() + command[done:]
	}
	return command
}

// wholeWord extends a value, with which text begins, to the end of its shell word. It does not if that
// would take in a separator, since a stray quote in a comment could then hide a command.
func wholeWord(value, text string) string {
	whole := shellWord().FindString(text)
	if len(whole) <= len(value) || !strings.ContainsAny(whole, `'"\`) || separator().MatchString(whole[len(value)-1:]) {
		return value
	}
	return whole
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
	variable := strings.HasPrefix(value[len(opening):], "$") && !strings.HasPrefix(value, "$'")
	substitutes := variable || strings.Contains(value, "$(") || strings.Contains(value, "`")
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
