// Package terminal shows work as it goes: a log and, below it, a status that a terminal redraws in place.
package terminal

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/clusterctl/clusterctl/upup/printable"
)

const (
	redrawEvery = 100 * time.Millisecond
	// A log is told how far the run is and what it waits for: soon at first, then ever more rarely.
	firstReminder, rarestReminder = 10 * time.Second, time.Minute
	listedActive                  = 8

	eraseBelow = "\r\x1b[J"
)

// Screen is where people read.
type Screen struct {
	io.Writer
	// Color is set on a terminal, unless NO_COLOR is.
	Color bool
	// Size gives the columns and rows. It is nil unless this is a terminal that understands escape sequences.
	Size func() (int, int)
}

// Of finds out what w can show.
func Of(w io.Writer) Screen {
	file, ok := w.(*os.File)
	if !ok || os.Getenv("TERM") == "dumb" || !term.IsTerminal(int(file.Fd())) {
		return Screen{Writer: w}
	}
	return Screen{w, os.Getenv("NO_COLOR") == "", func() (int, int) {
		columns, rows, _ := term.GetSize(int(file.Fd()))
		return cmp.Or(max(columns, 0), 80), cmp.Or(max(rows, 0), 24)
	}}
}

// Clear wipes the status off a terminal, for a process that ends without closing its [Display].
func (s Screen) Clear() {
	if s.Size != nil {
		_, _ = io.WriteString(s, eraseBelow) // there is nobody to tell of a failure
	}
}

// Display writes a log and a status. A goroutine does that, so a slow terminal never slows the work.
type Display struct {
	// Close writes what is left and clears the status. Call it, once or more, before anything else is written.
	Close  func()
	screen Screen
	status func(limit int) []string

	mu  sync.Mutex
	log strings.Builder // not yet written
}

// Show starts a display. The status is a head line and about so many more. Off a terminal, it is logged now and then.
func (s Screen) Show(status func(limit int) []string) *Display {
	closing := make(chan struct{})
	var writer sync.WaitGroup
	d := &Display{screen: s, status: status, Close: sync.OnceFunc(func() {
		close(closing)
		writer.Wait()
	})}
	writer.Go(func() { d.write(closing) })
	return d
}

// Logf adds a line to the log.
func (d *Display) Logf(format string, args ...any) {
	d.mu.Lock()
	defer d.mu.Unlock()
	fmt.Fprintf(&d.log, format+"\n", args...)
}

func (d *Display) takeLog() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	defer d.log.Reset()
	return d.log.String()
}

func (d *Display) write(closing <-chan struct{}) {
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
		if d.screen.Size == nil && !last && time.Since(began) >= remindAt {
			remindAt += min(remindAt, rarestReminder)
			text += strings.Join(d.status(listedActive), "\n") + "\n"
		}
		if wrote = wrote || text != ""; wrote && last {
			text += "\n"
		}
		if d.screen.Size != nil {
			text = eraseBelow + text
			if !last {
				text += d.liveLines()
			}
		}
		if text != "" {
			_, _ = io.WriteString(d.screen, text) // a run must not fail for want of an audience
		}
	}
}

// liveLines draws the status below the cursor and goes back up. The cursor thus rests on an empty line, where a
// message from elsewhere can land without being drawn over. Wrapping is off meanwhile, so the count of lines holds.
func (d *Display) liveLines() string {
	columns, rows := d.screen.Size()
	const otherRows = 4
	lines := d.status(max(min(listedActive, rows-otherRows), 0))
	for i := range lines {
		lines[i] = printable.Clip(lines[i], columns-1)
	}
	if d.screen.Color {
		lines[0] = "\x1b[1m" + lines[0] + "\x1b[0m"
	}
	return fmt.Sprintf("\x1b[?7l\n%s\x1b[?7h\x1b[%dA\r", strings.Join(lines, "\n"), len(lines))
}

// Status puts under a head line the first so many things that are going on, each with how long it has been.
func Status[T any](head string, active []T, limit int, describe func(T) (since time.Time, text string)) []string {
	lines := []string{head}
	for i, item := range active {
		if i == limit {
			return append(lines, fmt.Sprintf("  and %d more", len(active)-limit))
		}
		since, text := describe(item)
		lines = append(lines, fmt.Sprintf("  %5s %s", Elapsed(since), text))
	}
	return lines
}

// Elapsed is the time since, in whole seconds.
func Elapsed(since time.Time) time.Duration { return time.Since(since).Truncate(time.Second) }
