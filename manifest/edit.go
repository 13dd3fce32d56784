package manifest

import (
	"errors"
	"time"

	"example.com/grebe/internal/errs"
)

// An Edit is a change to a table.
type Edit interface {
	// apply changes a draft, or says why it cannot, and describes the change.
	apply(s *State, src Source, e *Entry) error
}

// An Entry is the log's record of one edit. It holds no cell values or filters.
type Entry struct {
	Rank Rank      `avro:"rank"`
	Time time.Time `avro:"time"`
	// Receipts are the IDs that the edit used up: its own first, then those of
	// its uploads. An ID that a client chose is marked by ClientID.
	Receipts []string `avro:"receipts"`
	// Digest tells a repeat of a request from another one under the same ID.
	Digest    uint32   `avro:"digest"`
	Operation string   `avro:"operation"`
	Rows      int64    `avro:"rows"`
	Bytes     int64    `avro:"bytes"` // of the data files that it added
	Columns   []string `avro:"columns"`
	Producers []string `avro:"producers"`
	Detail    string   `avro:"detail"`
}

func (e Entry) extent() Extent { return Extent{AllRows, e.Rank.Version} }
func (Entry) refs(Visitor)     {}

// A Request is an edit and what identifies it.
type Request struct {
	Edit     Edit
	Receipts []string
	Digest   uint32
	// Staged is when the oldest file that the edit adds was begun, if it adds any.
	Staged time.Time
	// Record logs the edit even if it changes nothing, so that a repeat, which
	// might find more to do, does nothing either.
	Record bool
	// Shares, if any, are the requests that the edit joins. Each gets its own entry.
	Shares []Share
}

// A Share is a client's part in a joint append.
type Share struct {
	ID     string
	Digest uint32
	Rows   int64
}

// ErrNoChange is what Apply returns for an edit that would leave all as it is.
var ErrNoChange = errors.New("the edit changes nothing")

// Apply returns the draft with the request applied, and the log's entry for it.
// It leaves s as it is.
func (s *State) Apply(src Source, r Request) (*State, Entry, error) {
	if err := s.CheckStaged(r.Staged); err != nil {
		return nil, Entry{}, err
	}
	next := *s
	entry := Entry{Rank: next.nextRank(), Time: next.Time, Receipts: r.Receipts, Digest: r.Digest}
	if err := r.Edit.apply(&next, src, &entry); errors.Is(err, ErrNoChange) && r.Record {
		next.Contents, next.Tags, entry.Operation = s.Contents, s.Tags, "none"
	} else if err != nil {
		return nil, Entry{}, err
	}
	entries := []Entry{entry}
	if len(r.Shares) > 0 {
		entries = next.share(entry, r.Shares)
	}
	next.Log.add(entries...)
	return &next, entries[0], nil
}

// share divides an entry. The first part keeps its rank and receipts.
func (s *State) share(whole Entry, shares []Share) []Entry {
	parts := make([]Entry, len(shares))
	for i, share := range shares {
		part := whole
		if i > 0 {
			part.Rank, part.Receipts = s.nextRank(), nil
		}
		part.Receipts, part.Digest = appended(part.Receipts, ClientID(share.ID)), share.Digest
		part.Rows, part.Bytes = share.Rows, whole.Bytes*share.Rows/max(whole.Rows, 1)
		parts[i] = part
	}
	return parts
}

func (s *State) checkExists() error {
	if !s.Exists() {
		return errs.NotFound("the table does not exist")
	}
	return nil
}
