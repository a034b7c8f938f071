package picketsql

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
)

const maxName = 256

// Statement returns the name under which a query is counted: its text without
// comments, with single spaces, and with ? for each literal and numbered
// placeholder. A list of values is one ?, and equal rows of them are one row.
//
//	SELECT * FROM orders WHERE state = 'new' AND id IN ($1, $2)
//	SELECT * FROM orders WHERE state = ? AND id IN (?)
//
// Text in double quotes is taken for a name, and stays. A result over 256 bytes
// is cut, and ends in a checksum of the whole.
func Statement(query string) string {
	name, sound := simplify(query, false)
	if !sound { // as in MySQL's 'it\'s'
		name, _ = simplify(query, true)
	}
	name = bytes.TrimRight(name, "; ")
	if len(name) > maxName {
		return fmt.Sprintf("%s...%08x", bytes.ToValidUTF8(name[:maxName-11], nil), crc32.ChecksumIEEE(name))
	}
	return string(name)
}

// releases says whether a statement only ends a transaction or gives locks back.
func releases(statement string) bool {
	word, _, _ := strings.Cut(statement, " ")
	return !strings.Contains(statement, ";") &&
		slices.ContainsFunc([]string{"commit", "end", "rollback", "abort", "release", "unlock"},
			func(known string) bool { return strings.EqualFold(word, known) })
}

// simplify reads query with or without backslash escapes in strings. The reading
// is unsound if it leaves a string open or a backslash outside one.
func simplify(query string, escapes bool) (out []byte, sound bool) {
	out, sound = make([]byte, 0, min(len(query), 4*maxName)), true
	var opened []int // where in out each open bracket is
	for query != "" {
		kind, n := next(query, escapes)
		token := query[:n]
		query = query[n:]
		switch {
		case kind == blank:
			if len(out) > 0 && out[len(out)-1] != ' ' {
				out = append(out, ' ')
			}
		case kind == literal, kind == openString, kind == word && isConstant(token, out):
			sound = sound && kind != openString
			out = appendValue(out)
		case token == "(":
			opened = append(opened, len(out))
			out = append(out, '(')
		case token == ")" && len(opened) > 0:
			start := opened[len(opened)-1]
			opened = opened[:len(opened)-1]
			out = append(out, ')')
			if before, ok := cutComma(out[:start]); ok && bytes.HasSuffix(before, out[start:]) {
				out = before
			}
		default:
			sound = sound && token != `\`
			out = append(out, token...)
		}
	}
	return out, sound
}

// appendValue adds a ?, which swallows its sign and joins a list of them.
func appendValue(out []byte) []byte {
	if unsigned, ok := bytes.CutSuffix(out, []byte("-")); ok {
		before := bytes.TrimSuffix(unsigned, []byte(" "))
		if len(before) > 0 && strings.IndexByte("(,=<>[", before[len(before)-1]) >= 0 {
			out = unsigned
		}
	}
	if before, ok := cutComma(out); ok && bytes.HasSuffix(before, []byte("?")) {
		return before
	}
	return append(out, '?')
}

func cutComma(out []byte) (before []byte, found bool) {
	before, found = bytes.CutSuffix(bytes.TrimSuffix(out, []byte(" ")), []byte(","))
	return bytes.TrimSuffix(before, []byte(" ")), found
}

// isConstant says whether a word is a value, which the NULL of IS NULL is not.
func isConstant(word string, out []byte) bool {
	follows := func(text string) bool {
		return len(out) >= len(text) && bytes.EqualFold(out[len(out)-len(text):], []byte(text))
	}
	return (strings.EqualFold(word, "null") || strings.EqualFold(word, "true") || strings.EqualFold(word, "false")) &&
		!follows(" is ") && !follows(" not ")
}

type tokenKind int

const (
	symbol tokenKind = iota
	word
	blank
	literal
	openString
)

// next returns the kind and length of the token with which s begins.
func next(s string, escapes bool) (tokenKind, int) {
	c, second := s[0], byte(0)
	if len(s) > 1 {
		second = s[1]
	}
	switch {
	case c <= ' ':
		return blank, 1
	case c == '-' && second == '-':
		return blank, through(s, 2, "\n")
	case c == '/' && second == '*':
		return blank, through(s, 2, "*/")
	case c == '"' || c == '`':
		return symbol, through(s, 1, s[:1])
	case c == '\'':
		return quoted(s, 1, escapes)
	case second == '\'' && strings.IndexByte("bBeEnNxX", c) >= 0:
		return quoted(s, 2, escapes || c == 'e' || c == 'E')
	case isDigit(c), c == '.' && isDigit(second):
		return literal, number(s)
	case c == '?', (c == '$' || c == ':') && isDigit(second):
		return literal, span(s, 1, isDigit)
	case c == '@' && second == 'p' && len(s) > 2 && isDigit(s[2]):
		return literal, span(s, 2, isWordByte)
	case c == '$':
		if n := span(s, 1, isWordByte); n < len(s) && s[n] == '$' { // $tag$text$tag$
			return literal, through(s, n+1, s[:n+1])
		}
	case isWordByte(c):
		return word, span(s, 1, func(c byte) bool { return isWordByte(c) || c == '$' })
	}
	return symbol, 1
}

func quoted(s string, from int, escapes bool) (tokenKind, int) {
	for i := from; i < len(s); i++ {
		if s[i] == '\\' && escapes || strings.HasPrefix(s[i:], "''") {
			i++
		} else if s[i] == '\'' {
			return literal, i + 1
		}
	}
	return openString, len(s)
}

func number(s string) int {
	n := span(s, 0, func(c byte) bool { return isWordByte(c) || c == '.' })
	if n+1 < len(s) && (s[n-1] == 'e' || s[n-1] == 'E') && (s[n] == '+' || s[n] == '-') {
		return span(s, n+1, isDigit)
	}
	return n
}

// through returns the length of s up to and with the first end after from.
func through(s string, from int, end string) int {
	if i := strings.Index(s[from:], end); i >= 0 {
		return from + i + len(end)
	}
	return len(s)
}

func span(s string, from int, belongs func(byte) bool) int {
	for from < len(s) && belongs(s[from]) {
		from++
	}
	return from
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool {
	return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' || c >= 0x80
}
