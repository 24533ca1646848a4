package health

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // for the page and its style sheet
	"encoding/base64"
	"html/template"
	"net/http"
	"sync"
	"time"
)

var (
	//go:embed stats.html
	statsHTML string
	//go:embed stats.css
	statsCSS string
)

// StatsHandler serves the report as one page that needs no script and no other
// request. It reloads itself unless its query has "paused".
func StatsHandler(report func() *Report) http.Handler {
	// Most processes are never asked for the page, and should not keep it in memory.
	parse := sync.OnceValues(func() (*template.Template, error) {
		return template.New("stats").Funcs(template.FuncMap{
			"style": func() template.CSS { return template.CSS(statsCSS) },
			"count": count[uint64], "gauge": count[int64], "utc": utc, "hold": holdLength,
		}).Parse(statsHTML)
	})
	// The policy names the style sheet by its hash, and allows nothing else.
	hash := sha256.Sum256([]byte(statsCSS))
	policy := "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) +
		"'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body bytes.Buffer
		layout, err := parse()
		if err == nil {
			err = layout.Execute(&body, newPage(report(), time.Now(), r.URL.Query().Has("paused")))
		}
		if err != nil {
			plain(w, http.StatusInternalServerError, err.Error())
			return
		}
		setHeaders(w, "text/html; charset=utf-8")
		w.Header().Set("Content-Security-Policy", policy)
		_, _ = body.WriteTo(w) // fails only if the client has gone
	})
}
