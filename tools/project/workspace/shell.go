package workspace

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"buzz-hermes-acp/runtime/textutil"
)

// pipeTimeout is how long output is awaited from programs that a command has left in the background.
const pipeTimeout = 300 * time.Millisecond

// Run implements [Workspace]. Whatever the command has left running is ended with it.
func (w Local) Run(ctx context.Context, command string, showTerminal func(id string)) (Exit, error) {
	args, env := shell(command)
	if env = append(env, unattended()...); w.Editor.Execute != nil {
		return w.Editor.Execute(ctx, Process{Args: args, Dir: w.Dir, Env: env, ShowTerminal: showTerminal})
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	var output headAndTail
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = w.Dir, slices.Concat(w.Env, env), &output, &output, pipeTimeout
	isolate(cmd)
	if err := cmd.Start(); err != nil {
		return Exit{}, err
	}
	_ = cmd.Wait()   // the state has what matters
	_ = cmd.Cancel() // usually nothing is left
	return Exit{Code: cmd.ProcessState.ExitCode(), Output: output.String()}, nil
}

// Abridge cuts a command's output to about [MaxOutput] bytes.
func Abridge(output string) string {
	var kept headAndTail
	_, _ = kept.Write([]byte(output)) // it never fails
	return kept.String()
}

// headAndTail keeps the start and the end of a long output, where a failure is usually reported.
type headAndTail struct {
	head, tail []byte
	total      int
}

const (
	headSize = MaxOutput / 4
	tailSize = MaxOutput - headSize
)

func (b *headAndTail) Write(p []byte) (int, error) {
	b.total += len(p)
	room := min(headSize-len(b.head), len(p))
	b.head, b.tail = append(b.head, p[:room]...), append(b.tail, p[room:]...)
	if len(b.tail) > 2*tailSize {
		b.tail = append(b.tail[:0], b.tail[len(b.tail)-tailSize:]...)
	}
	return len(p), nil
}

func (b *headAndTail) String() string {
	if b.total <= MaxOutput {
		return string(b.head) + string(b.tail)
	}
	head, tail := wholeHead(string(b.head)), wholeTail(string(b.tail[len(b.tail)-tailSize:]))
	return fmt.Sprintf("%s\n[%d bytes are left out]\n%s", head, b.total-len(head)-len(tail), tail)
}

// wordBreaks end a word in prose and in JSON.
const wordBreaks = " \t\r\"',"

// wholeHead ends text with a whole line, or else a whole word, or else a whole character.
// Half of a secret would not be masked.
func wholeHead(text string) string {
	for _, breaks := range []string{"\n", wordBreaks} {
		if end := strings.LastIndexAny(text, breaks); end > 0 {
			return text[:end]
		}
	}
	head, _ := textutil.Cut(text, len(text)-1)
	return head
}

// wholeTail is [wholeHead] for the start of text. It keeps at least half.
func wholeTail(text string) string {
	for _, breaks := range []string{"\n", wordBreaks} {
		if start := strings.IndexAny(text[:len(text)/2], breaks); start >= 0 {
			return text[start+1:]
		}
	}
	_, tail := textutil.Cut(text, utf8.UTFMax-1)
	return tail
}
