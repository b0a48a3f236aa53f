// Package dialog asks init's questions, and prints what init has to say.
package dialog

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
)

// Dialog is a conversation with the person who runs a command. It is not safe for concurrent use.
type Dialog struct {
	out io.Writer
	in  *bufio.Reader // nil if nothing is asked
	yes bool          // every question takes its default
	// pending gives the line that is being read, if the call that wanted it has stopped waiting.
	pending chan string
}

// New returns a dialog that reads its answers from in. It asks nothing if that is nil, or if yes says to take every default.
func New(in io.Reader, out io.Writer, yes bool) *Dialog {
	d := &Dialog{out: out, yes: yes}
	if in != nil && !yes {
		d.in = bufio.NewReader(in)
	}
	return d
}

// CanAsk reports whether there is someone to answer a question.
func (d *Dialog) CanAsk() bool { return d.in != nil }

// MayAct reports whether anyone can agree to a change outside this program's own files.
func (d *Dialog) MayAct() bool { return d.CanAsk() || d.yes }

// Print is [fmt.Print] to the person.
func (d *Dialog) Print(text string) { fmt.Fprint(d.out, text) }

// Printf is [fmt.Printf] to the person.
func (d *Dialog) Printf(format string, args ...any) { fmt.Fprintf(d.out, format, args...) }

// Println is [fmt.Println] to the person.
func (d *Dialog) Println(text string) { fmt.Fprintln(d.out, text) }

// Reject says why an answer is not taken.
func (d *Dialog) Reject(why error) { d.Printf("That will not do: %v.\n", why) }

// Confirm asks for a yes or a no. Where every default is taken it returns byDefault, so a risk must never be
// the default. With nobody to ask, and at the end of the input, the answer is no.
func (d *Dialog) Confirm(question string, byDefault bool) bool {
	choices := "[y/N]"
	if byDefault {
		choices = "[Y/n]"
	}
	for d.CanAsk() {
		d.Printf("%s %s: ", question, choices)
		line := d.ReadLine(context.Background())
		switch answer := strings.ToLower(strings.TrimSpace(line)); {
		case answer == "y", answer == "yes":
			return true
		case answer == "n", answer == "no", !strings.HasSuffix(line, "\n"):
			return false
		case answer == "":
			return byDefault
		}
	}
	return d.yes && byDefault
}

// Answer asks for one line. It returns "" with nobody to ask, and at the end of the input.
func (d *Dialog) Answer(question string) string {
	if !d.CanAsk() {
		return ""
	}
	d.Printf("%s: ", question)
	return strings.TrimSpace(d.ReadLine(context.Background()))
}

// Accepted asks until the answer is empty or accept takes it, so that one slip does not cost the answers before it.
func (d *Dialog) Accepted(question string, accept func(answer string) error) string {
	for {
		answer := d.Answer(question)
		if answer == "" {
			return ""
		}
		err := accept(answer)
		if err == nil {
			return answer
		}
		d.Reject(err)
	}
}

// Continue adds lines to an answer of several, for as long as isOpen says that it goes on. An empty line ends it too.
func (d *Dialog) Continue(text string, isOpen func(text string) bool) string {
	for isOpen(text) {
		line := strings.TrimSpace(d.ReadLine(context.Background()))
		if line == "" {
			break
		}
		text += "\n" + line
	}
	return text
}

// ReadLine returns a line with its end, or "" if the input or ctx has ended. A line that comes after ctx has ended goes to the next call.
func (d *Dialog) ReadLine(ctx context.Context) string {
	if !d.CanAsk() {
		return ""
	}
	if d.pending == nil {
		d.pending = make(chan string, 1)
		go func(read chan<- string) { // a read from a terminal cannot be interrupted
			line, _ := d.in.ReadString('\n')
			read <- line
		}(d.pending)
	}
	select {
	case line := <-d.pending:
		d.pending = nil
		return line
	case <-ctx.Done():
		return ""
	}
}
