package hermes

import (
	"path"
	"slices"
	"strings"

	"buzz-hermes-acp/runtime/textutil"
)

// Hermes names only the first of its patterns that a command matches. It calls `rm -r a && git push -f`
// a recursive delete, just like `rm -r a`. So its pattern alone cannot be the kind that an approver
// allows: a kind is the pattern, the one program that the command runs, and the other dangers that it names.

var (
	// notAPattern matches the reasons that say nothing certain about what a command does: a finding of the
	// security scanner, several reasons in one, a command that Hermes could not parse, a script, or a plugin's rule.
	notAPattern = textutil.Pattern(`(?i)^tirith|security (?:scan|issue)|; |parser limit|^execute_code|^plugin_rule|^mcp_`)
	// shellSyntax matches what another shell would act on, if a program passed a word on to one.
	shellSyntax     = textutil.Pattern("[|&;<>()`\\\\]|\\$[{'\\[]")
	programName     = textutil.Pattern(`^[\w./+-]+$`)
	recursiveOption = textutil.Pattern(`^['"]?(?:-[a-zA-Z]*[rR]|--r)`)
	// takesText matches the programs that never read an argument as a shell command, and those that are flagged
	// for running a script, whatever is in it. Their words may hold [shellSyntax] in quotes.
	takesText = textutil.Pattern(`^(?:rm|chmod|chown|cp|mv|psql|sqlite3|mysql|mariadb|python[\d.]*|node|cd|echo|ls|mkdir)$`)
	// namedAction matches the words at the start of a command that belong to its program's name.
	namedAction = textutil.Pattern(`^(?:git \S+|hermes \S+|docker (?:exec|run|compose)\b)`)
	// danger matches, as the one group that is set, a program, an action or a file for which Hermes has a pattern.
	danger = textutil.Pattern(strings.Join([]string{
		`[ ;](rm|chmod|chown|dd|sudo|systemctl|launchctl|pkill|killall|docker|-delete|truncate|git (?:reset|push|clean|branch)|hermes (?:gateway|update)) `,
		`\b(mkfs|drop table|drop database|delete from)\b`,
		`[ =](/etc|/dev)\b`,
		`[ /](\.ssh|\.(?:bash|zsh|net|npm|pypi)rc|\.(?:bash_|z)?profile|\.pgpass|\.env|\.hermes/(?:\.env|config\.yaml))\b`,
	}, "|"))
)

// harmlessPrograms may stand beside the program that makes a command's kind.
var harmlessPrograms = []string{"cd", "echo", "ls", "pwd", "true", "mkdir", "test", "[", "head", "tail", "wc"}

// kind returns the request's [runtime.Approval.Kind].
func (r inputRequest) kind() string {
	pattern, program := r.pattern(), soleProgram(r.Command)
	if pattern == "" || program == "" {
		return ""
	}
	isProgram := func(name string) bool {
		return strings.Contains(" "+strings.ReplaceAll(program, "/", " ")+" ", " "+name+" ")
	}
	others := slices.DeleteFunc(dangersIn(r.Command), isProgram)
	return pattern + ", with " + strings.Join(slices.Insert(others, 0, program), " and ")
}

// dangersIn returns, sorted, what a command names of the things that Hermes watches for. Each may be
// the cause of Hermes's reason, or be hidden by it. Quotes make no difference.
func dangersIn(command string) (names []string) {
	unquote := strings.NewReplacer(`'`, "", `"`, "", `\`, "")
	words := strings.Fields(unquote.Replace(strings.Join(slices.Concat(simpleCommands(command)...), " ")))
	for rest := " " + strings.ToLower(strings.Join(words, " ")) + " "; ; {
		found := danger().FindStringSubmatchIndex(rest)
		if found == nil {
			return slices.Compact(slices.Sorted(slices.Values(names)))
		}
		at := slices.DeleteFunc(found[2:], func(i int) bool { return i < 0 })
		names, rest = append(names, rest[at[0]:at[1]]), rest[at[1]:]
	}
}

// pattern returns the dangerous pattern for which Hermes flagged a command, or "" if it had any other reason.
func (r inputRequest) pattern() string {
	// A pattern's key is its description, which is all that the newest servers send.
	reasons := slices.Concat(r.PatternKeys, []string{r.PatternKey, r.Description})
	reasons = slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" })
	if len(reasons) == 0 || len(r.PatternKeys) > 1 || r.JudgeDenied || slices.ContainsFunc(reasons, notAPattern().MatchString) {
		return ""
	}
	return reasons[0]
}

// soleProgram returns the program that a shell command runs, or "" if it may run anything else that matters.
func soleProgram(command string) string {
	var program string
	var action []string
	for _, words := range simpleCommands(command) {
		if hidesCommand(words) {
			return ""
		} else if slices.Contains(harmlessPrograms, words[0]) {
			continue
		}
		// `docker stop` and `docker rm` are one program and two actions.
		name, start := programOf(words)
		if name == "" || action != nil && (name != program || !slices.Equal(start, action)) {
			return ""
		}
		program, action = name, start
	}
	return program
}

// hidesCommand reports whether a simple command may hand more commands to another shell, as `ssh` and `bash -c` do.
func hidesCommand(words []string) bool {
	_, words = cutSudo(words)
	program := path.Base(words[0])
	return !takesText().MatchString(program) && slices.ContainsFunc(words, func(word string) bool {
		endsExec := program == "find" && (word == `\;` || word == `';'`)
		return !endsExec && shellSyntax().MatchString(word)
	})
}

// cutSudo splits off the "sudo " with which a simple command may begin.
func cutSudo(words []string) (sudo string, rest []string) {
	if words[0] == "sudo" && len(words) > 1 {
		return "sudo ", words[1:]
	}
	return "", words
}

// programOf names the program of a simple command, and returns its words up to the first argument.
// The name is "" if the command does not begin with a plain one.
func programOf(words []string) (name string, start []string) {
	sudo, words := cutSudo(words)
	start = words[:min(len(words), 2)]
	named := start[:1]
	if namedAction().MatchString(path.Base(words[0]) + " " + strings.Join(start[1:], "")) {
		named = start
	}
	if strings.HasPrefix(words[0], "-") || slices.ContainsFunc(named, func(word string) bool { return !programName().MatchString(word) }) {
		return "", nil
	}
	name = sudo + strings.Join(named, " ")
	// Hermes calls both `rm /a` and `rm -r /a` a delete in the root path.
	if path.Base(words[0]) == "rm" && slices.ContainsFunc(words, recursiveOption().MatchString) {
		name += " -r"
	}
	return name, start
}
