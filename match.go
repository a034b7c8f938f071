package picket

import (
	"regexp"
	"regexp/syntax"
	"strings"
)

// compileWhole compiles a pattern that must match a whole text.
func compileWhole(pattern string) (*regexp.Regexp, error) {
	// Parsed alone first, so that "a)|(b" cannot slip out of the anchors and an
	// error quotes what the user wrote.
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	if strings.Contains(pattern, `\Q`) {
		pattern = parsed.String() // an unclosed \Q would quote the anchor
	}
	return regexp.Compile(`\A(?:` + pattern + `)\z`)
}

func (m Match) compile() (func(string) bool, error) {
	pattern := m.Regex
	switch {
	case m.Exact != "":
		return func(s string) bool { return s == m.Exact }, nil
	case m.Prefix != "":
		return func(s string) bool { return strings.HasPrefix(s, m.Prefix) }, nil
	case m.Contains != "":
		return func(s string) bool { return strings.Contains(s, m.Contains) }, nil
	case m.Glob != "":
		pattern = globPattern(m.Glob)
	}
	re, err := compileWhole(pattern)
	if err != nil {
		return nil, err
	}
	return re.MatchString, nil
}

// globPattern translates an Ant glob to a regular expression.
func globPattern(glob string) string {
	if glob == "**" {
		return `(?s).*`
	}
	wildcards := strings.NewReplacer(`\*`, `[^/]*`, `\?`, `[^/]`)
	var re strings.Builder
	slash := ""
	for segment := range strings.SplitSeq(glob, "/") {
		switch {
		case segment != "**":
			re.WriteString(slash + wildcards.Replace(regexp.QuoteMeta(segment)))
			slash = "/"
		case slash == "":
			re.WriteString(`(?:[^/]*/)*`)
		default:
			re.WriteString(`(?:/[^/]*)*`)
		}
	}
	return re.String()
}
