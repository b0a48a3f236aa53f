package console

import (
	readline "github.com/nyaosorg/go-readline-ny"
	"github.com/nyaosorg/go-readline-ny/moji"
	"github.com/rivo/uniseg"
)

// maxJoined is more cells than any character takes.
const maxJoined = 64

// neighbours returns where the character before the cursor begins, and where the one after it ends. The
// library keeps a flag, a joined emoji or a letter with accents in several cells.
func neighbours(b *readline.Buffer) (previous, next int) {
	previous = b.Cursor
	for at := max(0, b.Cursor-maxJoined); at < b.Cursor; at = characterEnd(b, at) {
		previous = at
	}
	return previous, characterEnd(b, b.Cursor)
}

func characterEnd(b *readline.Buffer, start int) int {
	end := min(start+1, len(b.Buffer))
	for end < min(start+maxJoined, len(b.Buffer)) && uniseg.GraphemeClusterCount(shown(b.Buffer[start:end+1])) == 1 {
		end++
	}
	return end
}

func deletePrevious(b *readline.Buffer) {
	previous, _ := neighbours(b)
	b.Delete(previous, b.Cursor-previous)
	b.Cursor = previous
}

// deleteNext reports whether there was a character to delete.
func deleteNext(b *readline.Buffer) bool {
	count := characterEnd(b, b.Cursor) - b.Cursor
	b.Delete(b.Cursor, count)
	return count > 0
}

func isLineFeed(cell readline.Cell) bool { return cell.Moji == moji.CtrlCodePoint('\n') }

func lineStart(b *readline.Buffer, at int) int {
	for at > 0 && !isLineFeed(b.Buffer[at-1]) {
		at--
	}
	return at
}

func lineEnd(b *readline.Buffer, at int) int {
	for at < len(b.Buffer) && !isLineFeed(b.Buffer[at]) {
		at++
	}
	return at
}

// lineUp and lineDown move the cursor by a line, and report whether there was one.
func lineUp(b *readline.Buffer) bool {
	start := lineStart(b, b.Cursor)
	if start > 0 {
		b.Cursor = min(lineStart(b, start-1)+b.Cursor-start, start-1)
	}
	return start > 0
}

func lineDown(b *readline.Buffer) bool {
	end := lineEnd(b, b.Cursor)
	if end < len(b.Buffer) {
		b.Cursor = min(end+1+b.Cursor-lineStart(b, b.Cursor), lineEnd(b, end+1))
	}
	return end < len(b.Buffer)
}

// kill deletes text, which Ctrl-Y then inserts.
func kill(b *readline.Buffer, from, to int) {
	_ = b.Clipboard.Write(b.SubString(from, to)) // it is a variable
	b.Delete(from, to-from)
	b.Cursor = from
}
