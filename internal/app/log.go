package app

import (
	"os"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sys/unix"

	"github.com/baton/baton/internal/config"
)

// NewLogger logs to standard error. Messages are constants and outside text goes
// in fields, which both formats escape.
func NewLogger(s *config.Settings) *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime, encoding.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(encoding)
	if _, notTerminal := unix.IoctlGetTermios(unix.Stderr, unix.TCGETS); s.LogFormat == "console" || s.LogFormat == "" && notTerminal == nil {
		encoding.EncodeLevel = zapcore.CapitalLevelEncoder
		encoder = zapcore.NewConsoleEncoder(encoding)
	}
	level, _ := zapcore.ParseLevel(s.LogLevel) // checked with the settings
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), level))
}
