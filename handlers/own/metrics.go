package own

import (
	"compress/gzip"
	"errors"
	"strings"

	"github.com/pulsub/pulsub/handlers/rest"
	"github.com/pulsub/pulsub/internal/observe/metrics"
)

func (a *routes) metrics(r *rest.Request) error {
	r.Gin.Header("Content-Type", metrics.ContentType)
	r.Gin.Header("X-Content-Type-Options", "nosniff")
	r.Gin.Header("Vary", "Accept-Encoding")
	if !strings.Contains(r.Gin.GetHeader("Accept-Encoding"), "gzip") {
		return a.Metrics.Write(r.Ctx, r.Gin.Writer)
	}
	r.Gin.Header("Content-Encoding", "gzip")
	packed, _ := gzip.NewWriterLevel(r.Gin.Writer, gzip.BestSpeed) // The level is valid.
	return errors.Join(a.Metrics.Write(r.Ctx, packed), packed.Close())
}
