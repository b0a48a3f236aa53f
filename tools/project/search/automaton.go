package search

import (
	"context"
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// The automaton forgets its states when they take this much memory, since a pattern can have exponentially many.
const (
	maxAutomatonBytes = 4 << 20
	stateBytes        = 2400
	transitionBytes   = 32
)

// endOfLine stands for the character before a line's first and after its last.
const endOfLine = -1

// automaton runs a compiled regular expression as a deterministic automaton, whose states it builds as the text
// needs them. That takes one table look-up for each byte, which is tens of times faster than package regexp,
// and a line can be fed to it in pieces.
type automaton struct {
	prog   *syntax.Prog
	start  *state
	states map[string]*state
	bytes  int
	seen   []bool // the instructions that one step has reached
}

// state stands for all the partial matches that end at one point of a line.
type state struct {
	ascii    [256]*state     // where a character leads; nil if it is not ASCII, completes a match or is not yet known
	other    map[rune]*state // where the other characters lead; nil if a match ends before the character
	threads  []uint32        // the instructions at which the partial matches wait
	previous rune            // a character of the same kind as the last one, for ^ and \b
	noMatch  bool            // it is known that no match ends here if the line does
}

func newAutomaton(prog *syntax.Prog) *automaton {
	a := &automaton{prog: prog, seen: make([]bool, len(prog.Inst))}
	a.reset()
	return a
}

func (a *automaton) reset() {
	a.start, a.states, a.bytes = &state{previous: endOfLine}, map[string]*state{}, 0
}

// feed reads a piece of a line that ends between two characters. It returns the next state, or nil and
// the offset at which the earliest match ends. Once ctx is cancelled, the answer means nothing.
func (a *automaton) feed(ctx context.Context, s *state, text []byte) (*state, int) {
	for i := 0; i < len(text); {
		if next := s.ascii[text[i]]; next != nil {
			s = next
			i++
			continue
		}
		r, size := utf8.DecodeRune(text[i:])
		next, known := s.other[r]
		if !known {
			if ctx.Err() != nil {
				break
			}
			next = a.learn(s, r)
		}
		if next == nil {
			return nil, i
		}
		s = next
		i += size
	}
	return s, 0
}

// matchesAtEnd reports whether a match ends where the line does.
func (a *automaton) matchesAtEnd(s *state) bool {
	if !s.noMatch {
		_, matched := a.step(s, endOfLine)
		s.noMatch = !matched
	}
	return !s.noMatch
}

// learn works out and remembers where r leads from s.
func (a *automaton) learn(s *state, r rune) *state {
	if a.bytes > maxAutomatonBytes {
		a.reset()
	}
	var next *state
	if threads, matched := a.step(s, r); !matched {
		next = a.stateFor(threads, r)
	}
	if next != nil && r < utf8.RuneSelf {
		s.ascii[r] = next
		return next
	}
	if s.other == nil {
		s.other = map[rune]*state{}
	}
	s.other[r] = next
	a.bytes += transitionBytes
	return next
}

func (a *automaton) stateFor(threads []uint32, last rune) *state {
	previous := ' '
	if syntax.IsWordChar(last) {
		previous = 'a'
	}
	slices.Sort(threads)
	key := []byte{byte(previous)}
	for _, pc := range threads {
		key = binary.AppendUvarint(key, uint64(pc))
	}
	s := a.states[string(key)]
	if s == nil {
		s = &state{threads: threads, previous: previous}
		a.states[string(key)] = s
		a.bytes += stateBytes + 4*cap(threads) + len(key)
	}
	return s
}

// step moves the partial matches of s, and a new one, past r, unless one of them is complete before r.
func (a *automaton) step(s *state, r rune) (threads []uint32, matched bool) {
	clear(a.seen)
	pending := append([]uint32{uint32(a.prog.Start)}, s.threads...)
	for len(pending) > 0 {
		pc := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if a.seen[pc] {
			continue
		}
		a.seen[pc] = true
		switch inst := &a.prog.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			return nil, true
		case syntax.InstAlt, syntax.InstAltMatch:
			pending = append(pending, inst.Out, inst.Arg)
		case syntax.InstNop, syntax.InstCapture:
			pending = append(pending, inst.Out)
		case syntax.InstEmptyWidth:
			if inst.MatchEmptyWidth(s.previous, r) {
				pending = append(pending, inst.Out)
			}
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			if inst.MatchRune(r) {
				threads = append(threads, inst.Out)
			}
		}
	}
	return threads, false
}
