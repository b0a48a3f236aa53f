package secret

import "slices"

// sampleFrom is the length from which a text is sampled before it is searched.
const sampleFrom = 16 << 10

// mayOccurIn reports false only if a text has no secret. It is several times quicker than the search, and
// copies nothing: it reads minLength bytes at a time, at steps so short that every secret holds one such piece.
func (s Set) mayOccurIn(text string) bool {
	if len(s.values) == 0 {
		return false
	}
	pieces := make([]uint64, 0, 512) // enough for the usual few secrets to need no allocation
	var filter [1 << 12]bool         // by the hash of a piece
	hash := func(piece uint64) uint64 { return piece * 0x9e3779b97f4a7c15 >> 52 }
	for _, v := range s.values {
		for at := range len(v) - minLength + 1 {
			piece := pieceAt(v, at)
			pieces, filter[hash(piece)] = append(pieces, piece), true
		}
	}
	slices.Sort(pieces)
	step := len(s.values[len(s.values)-1]) - minLength + 1
	for at := 0; at+minLength <= len(text); at += step {
		piece := pieceAt(text, at)
		if !filter[hash(piece)] {
			continue
		}
		if _, found := slices.BinarySearch(pieces, piece); found {
			return true
		}
	}
	return false
}

// pieceAt returns eight bytes of a text as a number that is the same in either case.
func pieceAt(text string, at int) uint64 {
	b := text[at : at+minLength]
	return 0x2020202020202020 | uint64(b[0]) | uint64(b[1])<<8 | uint64(b[2])<<16 | uint64(b[3])<<24 |
		uint64(b[4])<<32 | uint64(b[5])<<40 | uint64(b[6])<<48 | uint64(b[7])<<56
}
