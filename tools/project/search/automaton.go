package search

import (
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

const (
	// wide is the one symbol for all characters beyond ASCII, and for invalid bytes.
	wide = utf8.RuneSelf
	// maxStates and maxThreads bound an automaton's memory to a few megabytes. Lines that need more are left to package regexp.
	maxStates, maxThreads = 2048, 1 << 18
)

// automaton rules out lines that cannot match, with one look at a table for each byte. It passes some that
// do not match, since it takes every assertion but ^ for true, and tells no two wide characters apart.
// It builds its states as lines need them, so it is not safe for concurrent use.
type automaton struct {
	program *syntax.Prog
	start   *state
	states  map[string]*state // by their threads
	threads int               // in all states
}

// state is the set of the program's instructions that wait for the next character.
type state struct {
	next    [wide + 1]*state // nil until it is needed
	threads []uint32
}

// passed is the state from which a line goes to package regexp. It is never changed.
var passed = &state{}

func newAutomaton(program *syntax.Prog) *automaton {
	a := &automaton{program: program, states: map[string]*state{}}
	a.start = a.stateOf(nil, true)
	return a
}

// mayMatch reports false only for a line that does not match.
func (a *automaton) mayMatch(line []byte) bool {
	s := a.start
	for i := 0; i < len(line) && s != passed; i++ {
		symbol := line[i]
		if symbol >= wide {
			_, size := utf8.DecodeRune(line[i:])
			symbol, i = wide, i+size-1
		}
		if s.next[symbol] == nil {
			s.next[symbol] = a.step(s, symbol)
		}
		s = s.next[symbol]
	}
	return s == passed
}

func (a *automaton) step(from *state, symbol byte) *state {
	if len(a.states) >= maxStates || a.threads >= maxThreads {
		return passed
	}
	var moved []uint32
	for _, pc := range from.threads {
		if inst := &a.program.Inst[pc]; accepts(inst, symbol) {
			moved = append(moved, inst.Out)
		}
	}
	return a.stateOf(moved, false)
}

func accepts(inst *syntax.Inst, symbol byte) bool {
	if symbol < wide {
		return inst.MatchRune(rune(symbol))
	}
	folds := syntax.Flags(inst.Arg)&syntax.FoldCase != 0 // k, for one, is also the Kelvin sign
	return folds || len(inst.Rune) > 0 && inst.Rune[len(inst.Rune)-1] >= wide
}

// stateOf follows some instructions, and a match that begins here, up to the next character.
func (a *automaton) stateOf(pending []uint32, atStart bool) *state {
	var threads []uint32
	seen := make([]bool, len(a.program.Inst))
	for pending = append(pending, uint32(a.program.Start)); len(pending) > 0; pending = pending[1:] {
		pc := pending[0]
		if seen[pc] {
			continue
		}
		seen[pc] = true
		switch inst := &a.program.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			return passed
		case syntax.InstFail:
		case syntax.InstAlt, syntax.InstAltMatch:
			pending = append(pending, inst.Out, inst.Arg)
		case syntax.InstEmptyWidth:
			if atStart || syntax.EmptyOp(inst.Arg)&(syntax.EmptyBeginLine|syntax.EmptyBeginText) == 0 {
				pending = append(pending, inst.Out)
			}
		case syntax.InstCapture, syntax.InstNop:
			pending = append(pending, inst.Out)
		default:
			threads = append(threads, pc)
		}
	}
	slices.Sort(threads)
	key, _ := binary.Append(nil, binary.NativeEndian, threads) // fails only for a type of no fixed size
	if a.states[string(key)] == nil {
		a.states[string(key)] = &state{threads: threads}
		a.threads += len(threads)
	}
	return a.states[string(key)]
}
