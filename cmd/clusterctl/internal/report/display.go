package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	redrawEvery = 100 * time.Millisecond
	// A log is told how far the run is and what it waits for: soon at first, then ever more rarely.
	firstReminder, rarestReminder = 10 * time.Second, time.Minute
	listedActive                  = 8

	eraseBelow = "\r\x1b[J"
)

// display writes a log and, below it, a status: redrawn in place on a terminal, and elsewhere now and then.
type display struct {
	w     io.Writer
	style Style
	// size gives the terminal's columns and rows. It is nil if w is no terminal.
	size func() (int, int)
	// takeLog returns the lines that are not yet written, and status a head line and about so many more.
	takeLog func() string
	status  func(limit int) []string
}

// Show displays a log and a status of the caller's as [Progress] does its own, until stop is called.
func Show(w io.Writer, takeLog func() string, status func(limit int) []string) (stop func()) {
	return display{w, StyleFor(w), sizeOf(w), takeLog, status}.start()
}

func sizeOf(w io.Writer) func() (int, int) {
	fd, ok := terminal(w)
	if !ok {
		return nil
	}
	return func() (int, int) {
		columns, rows, _ := term.GetSize(fd)
		return cmp.Or(max(columns, 0), 80), cmp.Or(max(rows, 0), 24)
	}
}

func (d display) start() (stop func()) {
	closing := make(chan struct{})
	var writer sync.WaitGroup
	writer.Go(func() { d.write(closing) })
	return sync.OnceFunc(func() {
		close(closing)
		writer.Wait()
	})
}

func (d display) write(closing <-chan struct{}) {
	ticker := time.NewTicker(redrawEvery)
	defer ticker.Stop()
	began, remindAt, wrote := time.Now(), firstReminder, false
	for last := false; !last; {
		select {
		case <-closing:
			last = true
		case <-ticker.C:
		}
		text := d.takeLog()
		if d.size == nil && !last && time.Since(began) >= remindAt {
			remindAt += min(remindAt, rarestReminder)
			text += strings.Join(d.status(listedActive), "\n") + "\n"
		}
		if wrote = wrote || text != ""; wrote && last {
			text += "\n"
		}
		if d.size != nil {
			text = eraseBelow + text
			if !last {
				text += d.liveLines()
			}
		}
		if text != "" {
			_, _ = io.WriteString(d.w, text) // a run must not fail for want of an audience
		}
	}
}

// liveLines draws the status below the cursor and goes back ud. The cursor thus rests on an empty line, where a
// message from elsewhere can land without being drawn over. Wrapping is off meanwhile, so the count of lines holds.
func (d display) liveLines() string {
	columns, rows := d.size()
	const otherRows = 4
	lines := d.status(max(min(listedActive, rows-otherRows), 0))
	for i := range lines {
		lines[i] = clip(lines[i], columns-1)
	}
	lines[0] = d.style.paint(bold, lines[0])
	return fmt.Sprintf("\x1b[?7l\n%s\x1b[?7h\x1b[%dA\r", strings.Join(lines, "\n"), len(lines))
}

// ClearProgress wipes the live lines off a terminal, for a process that ends without closing its [Progress].
func ClearProgress(w io.Writer) {
	if _, ok := terminal(w); ok {
		_, _ = io.WriteString(w, eraseBelow) // there is nobody to tell of a failure
	}
}
