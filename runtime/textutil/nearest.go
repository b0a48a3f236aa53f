package textutil

// LongName is the length from which a name is still recognised with two mistakes.
const LongName = 8

// Nearest returns the name that word is most likely a mistyping of, or "".
func Nearest(word string, names []string) (best string) {
	least := len(word)
	for _, name := range names {
		allowed := 1
		if len(name) >= LongName {
			allowed = 2
		}
		if d := distance([]rune(word), []rune(name)); d <= allowed && d < least {
			best, least = name, d
		}
	}
	return best
}

// distance counts the letters that must be added, dropped, replaced or swapped with a neighbour to turn a into b.
func distance(a, b []rune) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					d[i][j] = min(d[i][j], 1+d[i-2][j-2])
				}
			}
		}
	}
	return d[len(a)][len(b)]
}
