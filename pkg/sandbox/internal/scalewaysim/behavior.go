package scalewaysim

import (
	"strings"
	"time"
)

// Behavior picks an answer wherever it is not known what Scaleway does. The zero value holds the likeliest ones.
type Behavior struct {
	// PartialBatches keeps the changes that came before a rejected one. Otherwise a request is all or nothing.
	PartialBatches bool `json:"partialBatches"`
	// MaxChanges, if set, is the most changes that one request may hold.
	MaxChanges int `json:"maxChanges"`
	// Duplicates says what adding an exact duplicate does: "copy" (the default), "ignore" or "reject".
	Duplicates string `json:"duplicates"`
	// LongTXT says what becomes of a text over 255 bytes: "keep" (the default), "split", "join" or "reject".
	LongTXT string `json:"longTXT"`
	// MaxPageSize caps a page, at 1,000 by default. With RejectLargePages, asking for more is an error.
	MaxPageSize      int  `json:"maxPageSize"`
	RejectLargePages bool `json:"rejectLargePages"`
	// ShuffleTies lists the records of one name in another order after each write.
	ShuffleTies bool `json:"shuffleTies"`
	// IgnoreMissingIDs makes setting or deleting an unknown id do nothing. Otherwise it is an error.
	IgnoreMissingIDs bool `json:"ignoreMissingIDs"`
	// AllowCNAMEClash accepts a CNAME beside other data.
	AllowCNAMEClash bool `json:"allowCNAMEClash"`
	// DropComments forgets the comments of records.
	DropComments bool `json:"dropComments"`
	// Respell stores IPv6 addresses in full, international names as punycode, and a wildcard as \052.
	Respell bool `json:"respell"`
	// EnclosingZone sends a write for a missing zone, which it may not create, to the zone around it.
	EnclosingZone bool `json:"enclosingZone"`

	// RecordQuota is the most records in a zone: 1,000 by default. The account may hold ten times as many.
	RecordQuota int `json:"recordQuota"`
	// RateLimit, if set, answers 429 to requests beyond this many within a second.
	RateLimit int `json:"rateLimit"`
	// ReadOnly denies every write, as for a key without that permission.
	ReadOnly bool `json:"readOnly"`
	// RejectData, if set, makes a record invalid if its data contains this text.
	RejectData string `json:"rejectData"`
}

// Fault makes some requests go wrong.
type Fault struct {
	// Method and Contains, where set, pick the requests: by their method, and by a part of their URL or body.
	Method   string `json:"method"`
	Contains string `json:"contains"`
	// Skip lets this many of those requests pass first. Times is how many then go wrong; 0 means all.
	Skip  int `json:"skip"`
	Times int `json:"times"`

	// Latency delays the request.
	Latency time.Duration `json:"latencyNanoseconds"`
	// Status, if set, is the answer. Drop closes the connection instead of answering.
	Status int  `json:"status"`
	Drop   bool `json:"drop"`
	// Applied is how many of a request's changes take effect before Status or Drop. Below 0, all of them do.
	Applied int `json:"applied"`
}

// Request is an API request that the simulator received.
type Request struct {
	Method string `json:"method"`
	// URL is the path and the query.
	URL  string `json:"url"`
	Body string `json:"body"`
}

// faultFor counts the request against the faults in their order, and returns the first that strikes.
func faultFor(faults []Fault, request Request) Fault {
	for i := range faults {
		f := &faults[i]
		switch {
		case f.Times < 0, f.Method != "" && f.Method != request.Method,
			!strings.Contains(request.URL+" "+request.Body, f.Contains):
		case f.Skip > 0:
			f.Skip--
		case f.Times == 1:
			f.Times = -1
			return *f
		default:
			f.Times = max(f.Times-1, 0)
			return *f
		}
	}
	return Fault{}
}
