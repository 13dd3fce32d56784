package tickets

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"slices"
	"sort"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/grebe/engine"
	"example.com/grebe/internal/errs"
)

// When chooses a version by number, tag or time; by default the latest.
type When struct {
	Version Version   `json:"version,omitzero"`
	AsOf    time.Time `json:"as_of,omitzero"`
}

// At returns the choice in the engine's terms.
func (w When) At() engine.At {
	at := w.Version.at()
	at.Time = w.AsOf
	return at
}

// A Read is the command of GetFlightInfo and GetSchema, and a DoGet ticket.
type Read struct {
	Target
	// UUID, if set, must be the table's, so that a ticket never reads a namesake.
	UUID string `json:"uuid,omitzero"`
	When
	Columns []string   `json:"columns,omitzero"`
	Filter  string     `json:"filter,omitzero"`
	Ranges  [][2]RowID `json:"ranges,omitzero"`
	Limit   *int64     `json:"limit,omitzero"`

	Rows    RowIDs `json:"rows,omitzero"`
	Keys    Keys   `json:"keys,omitzero"`
	Missing string `json:"missing,omitzero"`

	Search  *Search  `json:"search,omitzero"`
	Pending *Pending `json:"pending,omitzero"`
	Since   Version  `json:"since,omitzero"`

	Partitions     *int64 `json:"partitions,omitzero"`
	PartitionBytes *int64 `json:"partition_bytes,omitzero"`
}

// Pending is an [engine.Pending].
type Pending struct {
	Column          string `json:"column"`
	Producer        string `json:"producer,omitzero"`
	KeepCorrections bool   `json:"keep_corrections,omitzero"`
}

// A RowID is an integer that, unlike an int64, does not take null for zero.
type RowID int64

// UnmarshalJSON implements json.Unmarshaler.
func (id *RowID) UnmarshalJSON(data []byte) error {
	n, err := strconv.ParseInt(string(data), 10, 64)
	if *id = RowID(n); err != nil {
		return errs.Invalid("%.50s is not a row ID", data)
	}
	return nil
}

// RowIDs is a list of them.
type RowIDs []int64

// UnmarshalJSONFrom implements json.UnmarshalerFrom. Going through reflection for
// each ID would be a fifth of a take's time.
func (ids *RowIDs) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	list, err := dec.ReadValue()
	if err != nil || list.Kind() == 'n' {
		return err
	} else if list.Kind() != '[' {
		return errs.Invalid("it must be a list of row IDs")
	}
	inner := bytes.TrimSpace(list[1 : len(list)-1])
	n := bytes.Count(inner, []byte(",")) + 1
	if err := atMost(MaxRows, n, "row IDs"); err != nil {
		return err
	}
	if *ids = make(RowIDs, 0, n); len(inner) == 0 {
		return nil
	}
	for item := range bytes.SplitSeq(inner, []byte(",")) {
		var id RowID
		if err := id.UnmarshalJSON(bytes.TrimSpace(item)); err != nil {
			return err
		}
		*ids = append(*ids, int64(id))
	}
	return nil
}

// Open returns the snapshot and the query that the request means.
func (r *Read) Open(ctx context.Context, table *engine.Table) (*engine.Snapshot, engine.Query, error) {
	q := engine.Query{Columns: r.Columns, Filter: r.Filter, Limit: r.Limit, Rows: r.Rows, SkipMissing: r.Missing == "skip"}
	if err := r.check(); err != nil {
		return nil, q, err
	}
	s, err := table.Snapshot(ctx, r.At())
	if err != nil {
		return nil, q, err
	}
	if r.UUID != "" && r.UUID != s.UUID() {
		return nil, q, errs.NotFound("table %q is no longer the one that this ticket was made for", r.Table)
	}
	if r.Ranges != nil {
		q.Ranges = make([]engine.Range, len(r.Ranges))
		for i, pair := range r.Ranges {
			q.Ranges[i] = engine.Range{Start: int64(pair[0]), End: int64(pair[1])}
		}
	}
	if r.Pending != nil {
		q.Pending = (*engine.Pending)(r.Pending)
	}
	if r.Since.Name != "" { // A tag can move, so it is turned into a number once.
		since, err := table.Snapshot(ctx, r.Since.at())
		if err != nil {
			return nil, q, err
		}
		r.Since = Version{Number: since.Version()}
	}
	if r.Since != (Version{}) {
		q.Since = new(r.Since.at())
	}
	if q.Search, err = r.Search.Decode(); err != nil {
		return nil, q, err
	}
	q.Keys, err = r.Keys.decode(s)
	return s, q, err
}

func (r Read) check() error {
	switch {
	case !slices.Contains([]string{"", "error", "skip"}, r.Missing):
		return errs.Invalid("missing is %.50q, but must be \"error\" or \"skip\"", r.Missing)
	case r.Partitions != nil && r.PartitionBytes != nil:
		return errs.Invalid("give partitions or partition_bytes, not both")
	case r.Partitions != nil && (*r.Partitions < 1 || *r.Partitions > MaxPartitions):
		return errs.Invalid("partitions is %d, but must be from 1 to %d", *r.Partitions, MaxPartitions)
	case r.PartitionBytes != nil && *r.PartitionBytes < 1:
		return errs.Invalid("partition_bytes is %d, but must be positive", *r.PartitionBytes)
	}
	return nil
}

// Split returns tickets that together read what an opened request does, in order.
// They pin the table, version and rows, so they mean the same on any server at any time.
func (r Read) Split(s *engine.Snapshot, outline *engine.Outline) ([]Read, error) {
	n := int64(1)
	switch {
	case r.Limit != nil:
	case r.Partitions != nil:
		n = *r.Partitions
	case r.PartitionBytes != nil:
		n = max(int64(math.Ceil(float64(outline.Bytes)/float64(*r.PartitionBytes))), 1)
	}
	if min(n, outline.Rows) > MaxPartitions {
		return nil, errs.Invalid("partition_bytes would make %d partitions, more than the limit of %d", n, MaxPartitions)
	}
	r.UUID, r.When, r.Partitions, r.PartitionBytes = s.UUID(), When{Version: Version{Number: s.Version()}}, nil, nil
	if r.Search != nil {
		return []Read{r}, nil
	}
	var tickets []Read
	if r.Rows != nil || r.Keys != nil {
		total := int64(len(r.Rows) + len(r.Keys))
		n = max(min(n, total), 1)
		for i := range n {
			part := r
			if from, to := total*i/n, total*(i+1)/n; r.Rows != nil {
				part.Rows = r.Rows[from:to]
			} else {
				part.Keys = r.Keys[from:to]
			}
			tickets = append(tickets, part)
		}
		return tickets, nil
	}
	asked := merged(r.Ranges)
	for _, cut := range outline.Split(int(n)) {
		r.Ranges = within(asked, RowID(cut.Start), RowID(cut.End))
		tickets = append(tickets, r)
	}
	return tickets, nil
}

// merged returns ranges that ascend and do not overlap. Nil is every row.
func merged(ranges [][2]RowID) (out [][2]RowID) {
	if ranges == nil {
		return [][2]RowID{{0, math.MaxInt64}}
	}
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b [2]RowID) int { return cmp.Compare(a[0], b[0]) }) {
		if last := len(out) - 1; last >= 0 && r[0] <= out[last][1] {
			out[last][1] = max(out[last][1], r[1])
		} else {
			out = append(out, r)
		}
	}
	return out
}

func within(ranges [][2]RowID, start, end RowID) [][2]RowID {
	out := [][2]RowID{}
	for _, r := range ranges[sort.Search(len(ranges), func(i int) bool { return ranges[i][1] > start }):] {
		if r[0] >= end {
			break
		}
		out = append(out, [2]RowID{max(r[0], start), min(r[1], end)})
	}
	return out
}
