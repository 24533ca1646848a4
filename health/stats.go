package health

import (
	"crypto/sha256"
	_ "embed" // for the style sheet
	"encoding/base64"
	"io"
	"net/http"
	"time"
)

//go:embed stats.css
var statsCSS literal

// StatsHandler serves the report as one page that needs no script and no other
// request. It reloads itself unless its query has "paused".
func StatsHandler(report func() *Report) http.Handler {
	// The policy names the style sheet by its hash, and allows nothing else.
	hash := sha256.Sum256([]byte(statsCSS))
	policy := "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) +
		"'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		document := newPage(report(), time.Now(), r.URL.Query().Has("paused")).document()
		setHeaders(w, "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		_, _ = io.WriteString(w, document.source) // fails only if the client has gone
	})
}
