package app

import (
	"os"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sys/unix"

	"github.com/baton/baton/internal/config"
)

// newLogger logs to standard error, through a queue that must be closed.
// Messages are constants and outside text goes
// in fields, which both formats escape.
func newLogger(s *config.Settings) (*zap.Logger, *logQueue) {
	encoding := zap.NewProductionEncoderConfig()
	encoding.EncodeTime, encoding.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(encoding)
	if _, notTerminal := unix.IoctlGetTermios(unix.Stderr, unix.TCGETS); s.LogFormat == "console" || s.LogFormat == "" && notTerminal == nil {
		encoding.EncodeLevel = zapcore.CapitalLevelEncoder
		encoder = zapcore.NewConsoleEncoder(encoding)
	}
	level, _ := zapcore.ParseLevel(s.LogLevel) // checked with the settings
	queue := newLogQueue(os.Stderr, func(lines uint64) []byte {
		// Encoding fails only for a field that is marshalled by reflection.
		line, _ := encoder.EncodeEntry(zapcore.Entry{Level: zap.WarnLevel, Time: time.Now(), Message: "log lines were dropped"}, []zap.Field{
			zap.Uint64("lines", lines), zap.String("cause", "standard error did not take them"), zap.String("remedy", "check what reads baton's log"),
		})
		return line.Bytes()
	})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(queue), level)), queue
}
