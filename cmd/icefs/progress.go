package main

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	"icefs/internal/table"
)

// A progress is a bar on stderr. It shows only on a terminal, and only once
// the work has taken a while. It is safe for concurrent use.
type progress struct {
	label   string
	inBytes bool
	showAt  time.Time

	mu          sync.Mutex
	bar         *progressbar.ProgressBar
	done, total int64
	off         bool
}

func newProgress(label string, inBytes bool) *progress {
	return &progress{label: label, inBytes: inBytes, showAt: time.Now().Add(300 * time.Millisecond), off: quiet || !isTerminal(os.Stderr)}
}

// Expect adds to the work to be done.
func (p *progress) Expect(n int64) { p.update(func() { p.total += n }) }

// Advance adds to the work that is done.
func (p *progress) Advance(n int64) { p.update(func() { p.done += n }) }

func (p *progress) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	if p.off || time.Now().Before(p.showAt) {
		return
	}
	total := max(p.total, p.done) + 1 // a bar that reaches its end stops for good
	if p.bar == nil {
		p.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(p.label),
			progressbar.OptionShowBytes(p.inBytes), progressbar.OptionUseIECUnits(true), progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond))
	} else if total != p.bar.GetMax64() {
		p.bar.ChangeMax64(total)
	}
	_ = p.bar.Set64(p.done)
}

// Clear takes the bar off the screen until the next update, to make room for a line.
func (p *progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

// Close removes the bar.
func (p *progress) Close() {
	p.update(func() { p.off = true })
	p.Clear()
}

// awaitIndex shows how far the reading of manifests has come, until it ends.
func awaitIndex(ctx context.Context, t *table.Table) error {
	bar := newProgress("reading manifests", false)
	defer bar.Close()
	for {
		tick, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
		err := t.Files().Index().Wait(tick)
		cancel()
		if err == nil || ctx.Err() != nil {
			return ctx.Err()
		}
		now := t.Files().Index().Progress()
		bar.update(func() { bar.done, bar.total = int64(now.Read), int64(now.Found) })
	}
}
