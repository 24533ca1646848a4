package haproxycfg

import (
	"errors"
	"strconv"
	"strings"
)

// word is one argument. It is split at the spaces that the file itself wrote
// (quoted or as `\ `), so that a space inside a password from a variable or an
// \x20 is not taken for a second argument of AUTH.
type word []string

func (w word) String() string { return strings.Join(w, " ") }

// lexer splits one line as HAProxy does: backslash escapes, "weak" quotes in
// which variables are expanded, 'strong' quotes, and # comments.
type lexer struct {
	rest   string
	getenv func(string) string
	words  []word
	// current is nil between words, and piece is its last part so far.
	current word
	piece   strings.Builder
}

func splitLine(line string, getenv func(string) string) ([]word, error) {
	l := &lexer{rest: line, getenv: getenv}
	var quote byte
	for l.rest != "" {
		c := l.rest[0]
		l.rest = l.rest[1:]
		var err error
		switch {
		case quote == 0 && c == '#':
			l.rest = ""
		case quote == 0 && (c == ' ' || c == '\t' || c == '\r' || c == '\n'):
			l.endWord()
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
			l.add("")
		case quote != 0 && c == quote:
			quote = 0
		case c == '\\' && quote != '\'':
			err = l.escape()
		case c == '$' && quote == '"':
			err = l.variable()
		case c == ' ':
			l.endPiece()
		default:
			l.add(string([]byte{c}))
		}
		if err != nil {
			return nil, err
		}
	}
	if quote != 0 {
		return nil, errors.New("a quote is not closed")
	}
	l.endWord()
	return l.words, nil
}

func (l *lexer) add(text string) {
	if l.current == nil {
		l.current = word{}
	}
	l.piece.WriteString(text)
}

func (l *lexer) endPiece() {
	l.current = append(l.current, l.piece.String())
	l.piece.Reset()
}

func (l *lexer) endWord() {
	if l.current != nil {
		l.endPiece()
		l.words, l.current = append(l.words, l.current), nil
	}
}

func (l *lexer) escape() error {
	const escapes, meanings = `rnt#\'"$`, "\r\n\t#\\'\"$"
	switch at := strings.IndexAny(escapes, l.rest[:min(len(l.rest), 1)]); {
	case at >= 0:
		l.add(meanings[at : at+1])
	case strings.HasPrefix(l.rest, " "):
		l.endPiece()
	case strings.HasPrefix(l.rest, "x"):
		code, err := strconv.ParseUint(l.rest[1:min(len(l.rest), 3)], 16, 8)
		if err != nil || len(l.rest) < 3 {
			return errors.New(`\x is not followed by two hexadecimal digits`)
		}
		l.add(string([]byte{byte(code)}))
		l.rest = l.rest[2:]
	default:
		l.add(`\`)
		return nil
	}
	l.rest = l.rest[1:]
	return nil
}

// variable expands $NAME, ${NAME} and ${NAME-default}.
func (l *lexer) variable() error {
	var name, fallback string
	notName := func(r rune) bool { return r != '_' && (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z') }
	if inside, braced := strings.CutPrefix(l.rest, "{"); braced {
		var closed bool
		name, l.rest, closed = strings.Cut(inside, "}")
		if !closed {
			return errors.New("a ${ is not closed")
		}
		name, fallback, _ = strings.Cut(name, "-")
	} else {
		end := strings.IndexFunc(l.rest, notName)
		if end < 0 {
			end = len(l.rest)
		}
		name, l.rest = l.rest[:end], l.rest[end:]
	}
	if name == "" || strings.ContainsFunc(name, notName) {
		return errors.New("a $ is not followed by a variable's name")
	}
	if value := l.getenv(name); value != "" {
		fallback = value
	}
	l.add(fallback)
	return nil
}
