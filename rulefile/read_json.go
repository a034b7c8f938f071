package rulefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"unicode/utf8"
)

// blankExtras returns a copy of text with spaces for its comments and trailing
// commas, which is strict JSON with every value on its old line.
func blankExtras(text []byte) []byte {
	out := bytes.Clone(text)
	comma := -1   // a comma that only space has followed
	var last byte // the last byte that was not space or comment
	for i := 0; i < len(out); i++ {
		c := out[i]
		if n := commentLength(out[i:]); n < 0 {
			break
		} else if n > 0 {
			for j, b := range out[i : i+n] {
				if b != '\n' {
					out[i+j] = ' '
				}
			}
			i += n - 1
			continue
		}
		switch c {
		case ' ', '\t', '\r', '\n':
			continue
		case '"':
			for i++; i < len(out) && out[i] != '"'; i++ {
				if out[i] == '\\' {
					i++
				}
			}
		case ']', '}':
			if comma >= 0 {
				out[comma] = ' '
			}
		}
		comma = -1
		if c == ',' && last != '[' && last != '{' {
			comma = i
		}
		last = c
	}
	return out
}

// commentLength measures the comment that text starts with: 0 if there is none,
// and -1 if it is never closed.
func commentLength(text []byte) int {
	switch {
	case text[0] == '#' || bytes.HasPrefix(text, []byte("//")):
		if end := bytes.IndexAny(text, "\r\n"); end >= 0 {
			return end
		}
		return len(text)
	case bytes.HasPrefix(text, []byte("/*")):
		if end := bytes.Index(text[2:], []byte("*/")); end >= 0 {
			return end + len("/**/")
		}
		return -1
	}
	return 0
}

// looksLikeJSON tells JSON from YAML, whose flow style also starts with a
// bracket, by the quote on the first key.
func looksLikeJSON(text []byte) bool {
	text = bytes.TrimSpace(text)
	rest := bytes.TrimLeft(text, "[{ \t\r\n")
	return len(rest) < len(text) && (len(rest) == 0 || bytes.ContainsAny(rest[:1], `"]},`))
}

type jsonReader struct {
	*json.Decoder
	text    []byte
	counted int64 // the offset up to which line is true
	line    int
}

func readJSON(text []byte) (*node, *Error) {
	r := jsonReader{Decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	r.UseNumber()
	root, fault := r.value(1)
	if fault != nil {
		return nil, fault
	}
	if _, err := r.Token(); !errors.Is(err, io.EOF) {
		return nil, r.syntaxError(err)
	}
	return root, nil
}

func (r *jsonReader) next() (json.Token, *Error) {
	token, err := r.Token()
	if err != nil {
		return nil, r.syntaxError(err)
	}
	end := r.InputOffset()
	r.line += bytes.Count(r.text[r.counted:end], []byte{'\n'})
	r.counted = end
	return token, nil
}

// syntaxError scans the text anew, because a Decoder that hands out tokens does
// not know the offset of its errors.
func (r *jsonReader) syntaxError(cause error) *Error {
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(r.text, new(json.RawMessage)))
	if !ok {
		return errorAt(r.line, "%v", cause)
	}
	at := max(syntax.Offset-1, 0)
	line := 1 + bytes.Count(r.text[:at], []byte{'\n'})
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		return errorAt(line, "unexpected end of input: the document is cut short")
	}
	// The decoder would name only the first byte of a curly quote or a wide comma.
	if c, _ := utf8.DecodeRune(r.text[at:]); c >= utf8.RuneSelf {
		return errorAt(line, "invalid character %q (%[1]U): JSON's punctuation and spaces are ASCII", c)
	}
	return errorAt(line, "%v", syntax)
}

func (r *jsonReader) value(depth int) (*node, *Error) {
	token, err := r.next()
	if err != nil {
		return nil, err
	}
	n := &node{line: r.line}
	switch t := token.(type) {
	case bool:
		n.kind, n.text = boolNode, strconv.FormatBool(t)
	case json.Number:
		n.kind, n.text = numberNode, string(t)
	case string:
		n.kind, n.text = stringNode, t
	case json.Delim:
		if depth > maxDepth {
			return nil, tooDeep(r.line)
		}
		n.kind = listNode
		if t == '{' {
			n.kind = objectNode
		}
		return n, r.members(n, depth)
	}
	return n, nil
}

func (r *jsonReader) members(n *node, depth int) *Error {
	for r.More() {
		var f field
		if n.kind == objectNode {
			key, err := r.next()
			if err != nil {
				return err
			}
			f.key, _ = key.(string)
			f.line = r.line
		}
		var err *Error
		if f.value, err = r.value(depth + 1); err != nil {
			return err
		}
		if n.kind == objectNode {
			n.fields = append(n.fields, f)
		} else {
			n.items = append(n.items, f.value)
		}
	}
	if _, err := r.next(); err != nil {
		return err
	}
	return checkUniqueKeys(n.fields)
}
