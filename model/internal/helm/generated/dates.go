package generated

import (
	"strings"
	"text/template"
	"time"
)

// addDates replaces the functions that would read the clock behind now's back, or use the machine's time zone.
func addDates(funcs, originals template.FuncMap) {
	now, _ := funcs["now"].(func() time.Time)
	format, _ := originals["dateInZone"].(func(string, any, string) string)
	round, _ := originals["durationRound"].(func(any) string)
	inZone := func(layout string, date any, zone string) string {
		switch date.(type) {
		case time.Time, *time.Time, int, int32, int64:
		default:
			date = now()
		}
		return format(layout, date, strings.Replace(zone, "Local", "UTC", 1))
	}
	funcs["dateInZone"], funcs["date_in_zone"] = inZone, inZone
	funcs["date"] = func(layout string, date any) string { return inZone(layout, date, "UTC") }
	funcs["htmlDate"] = func(date any) string { return inZone(time.DateOnly, date, "UTC") }
	funcs["htmlDateInZone"] = func(date any, zone string) string { return inZone(time.DateOnly, date, zone) }
	funcs["mustToDate"] = time.Parse
	funcs["toDate"] = func(layout, text string) time.Time {
		date, _ := time.Parse(layout, text) // Sprig's ignores the error too
		return date
	}
	funcs["durationRound"] = func(duration any) string {
		if since, isTime := duration.(time.Time); isTime {
			duration = int64(now().Sub(since))
		}
		return round(duration)
	}
}
