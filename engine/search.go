package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"example.com/grebe/engine/internal/packed"
	"example.com/grebe/engine/internal/search"
	"example.com/grebe/engine/internal/stage"
	"example.com/grebe/index"
	"example.com/grebe/index/sparse"
	"example.com/grebe/internal/arrays"
	"example.com/grebe/internal/errs"
)

type (
	// A Search returns the best rows by one Ranking, or by a fusion of several.
	Search = search.Request
	// A Ranking is a way to order rows, with one query or a batch of them.
	Ranking = search.Ranking
	// A Vector is the Ranking by distance from a dense vector or multi-vector.
	Vector = search.Vector
	// A Point is one query of a Vector. See [PointOf].
	Point = search.Point
	// A Text is the Ranking of strings by BM25.
	Text = search.Text
	// A Sparse is the Ranking by the dot product of sparse vectors.
	Sparse = search.Sparse
	// A SparseVector is one query of a Sparse.
	SparseVector = sparse.Vector
	// A Fusion says how several rankings make one.
	Fusion = search.Fusion
	// A Hit is a row and its distance, or its score negated: less is always better.
	Hit = index.Hit
)

// The fusions.
const (
	ByRank    = search.ByRank
	ByWeights = search.ByWeights
)

// The schema metadata under which a search counts the table's rows in which a column
// that it ranks by is unwritten, stale, or not in the index that it used.
const (
	UnwrittenKey = stage.UnwrittenKey
	StaleKey     = stage.StaleKey
	UnindexedKey = stage.UnindexedKey
)

// The schema metadata under which a search names the metric of each Vector and the
// language of each Text, with commas between.
const (
	MetricKey   = stage.MetricKey
	LanguageKey = stage.LanguageKey
)

// PointOf returns the query of a vector, or for a column of multi-vectors, of several.
func PointOf[T float32 | float64 | int8 | uint8](vectors ...[]T) Point {
	point := make(Point, len(vectors))
	for i, vector := range vectors {
		point[i] = make([]float64, len(vector))
		for k, x := range vector {
			point[i][k] = float64(x)
		}
	}
	return point
}

// Hits runs a query's search and returns only the winners, best first, for each of
// its queries. It ignores Columns and Limit.
func (s *Snapshot) Hits(ctx context.Context, q Query) (hits [][]Hit, err error) {
	if q.Search == nil {
		return nil, errs.Invalid("the query has no search")
	}
	q.Columns = []string{}
	scan, err := s.compileScan(ctx, q)
	var plan *search.Plan
	if err == nil {
		plan, err = search.Prepare(ctx, s.view, q.Search)
	}
	if err == nil {
		hits, err = plan.Run(ctx, q.selection(scan), nil)
	}
	return hits, s.explain(ctx, err)
}

func (q Query) selection(scan packed.Scan) search.Selection {
	if q.Ranges == nil && q.Pending == nil {
		return search.Selection{Key: q.Filter, Scan: scan}
	}
	// No filter starts as this does.
	return search.Selection{Key: fmt.Sprintf(")%#v %#v %s", q.Ranges, q.Pending, q.Filter), Scan: scan}
}

var (
	queryField    = arrow.Field{Name: "_query", Type: arrow.PrimitiveTypes.Int32}
	distanceField = arrow.Field{Name: "_distance", Type: arrow.PrimitiveTypes.Float32}
	scoreField    = arrow.Field{Name: "_score", Type: arrow.PrimitiveTypes.Float32}
)

// A searching ranks when it is first asked for a batch, then takes the winners' columns and adds its own.
type searching struct {
	ctx      context.Context
	snapshot *Snapshot
	query    Query
	plan     *search.Plan
	scan     packed.Scan
	schema   *arrow.Schema

	winners         *packed.Reader
	queries, values arrow.Array // of all the winners
	sent            int64
}

// beginSearch checks a search, and reads no data. Its own columns go where the
// query names them, or else last.
func (s *Snapshot) beginSearch(ctx context.Context, q Query) (_ *searching, err error) {
	r := &searching{ctx: ctx, snapshot: s, query: q}
	if r.plan, err = search.Prepare(ctx, s.view, q.Search); err != nil {
		return nil, err
	}
	own := []arrow.Field{distanceField}
	if r.plan.Scored() {
		own[0] = scoreField
	}
	if r.plan.Batch() {
		own = append(own, queryField)
	}
	stored := q
	stored.Columns = slices.Clone(q.Columns)
	for _, field := range own {
		if i := slices.Index(stored.Columns, field.Name); i >= 0 {
			stored.Columns = slices.Delete(stored.Columns, i, i+1)
		}
	}
	if r.scan, err = s.compileScan(ctx, stored); err != nil {
		return nil, err
	}
	fields := make([]arrow.Field, 0, len(r.scan.Columns)+len(own))
	for _, c := range r.scan.Columns {
		fields = append(fields, c.Field)
	}
	fields = append(fields, own...)
	place := func(f arrow.Field) uint { return uint(slices.Index(q.Columns, f.Name)) } // Unnamed is the greatest.
	if len(stored.Columns) < len(q.Columns) {
		slices.SortStableFunc(fields, func(a, b arrow.Field) int { return cmp.Compare(place(a), place(b)) })
	}
	r.schema = arrow.NewSchema(fields, s.metadata(searchMetadata(r.plan)...))
	return r, nil
}

// searchMetadata returns keys and values in turn.
func searchMetadata(plan *search.Plan) []string {
	gaps, text := plan.Gaps(), func(n int64) string { return strconv.FormatInt(n, 10) }
	pairs := []string{UnwrittenKey, text(gaps.Unwritten), StaleKey, text(gaps.Stale), UnindexedKey, text(gaps.Unindexed)}
	metrics, languages := plan.Settings()
	if len(metrics) > 0 {
		pairs = append(pairs, MetricKey, strings.Join(metrics, ","))
	}
	if len(languages) > 0 {
		pairs = append(pairs, LanguageKey, strings.Join(languages, ","))
	}
	return pairs
}

func (r *searching) rank() (err error) {
	defer errs.Recover(&err, fmt.Errorf, "searching")
	hits, err := r.plan.Run(r.ctx, r.query.selection(r.scan), r.scan.Columns)
	if err != nil {
		return r.snapshot.explain(r.ctx, err)
	}
	most := r.query.Search.Size()
	rows, queries, values := make([]int64, 0, most), make([]int32, 0, most), make([]float32, 0, most)
	for query, best := range hits {
		for _, hit := range best {
			if r.plan.Scored() {
				hit.Distance = 0 - hit.Distance
			}
			rows, queries, values = append(rows, hit.Row), append(queries, int32(query)), append(values, hit.Distance)
		}
	}
	r.queries, r.values = arrayOf(queryField.Type, queries), arrayOf(scoreField.Type, values)
	if r.query.Limit != nil {
		rows = rows[:min(int64(len(rows)), *r.query.Limit)]
	}
	if r.plan.Gaps().Unindexed < r.snapshot.Rows()/2 { // Otherwise it would slow the next search's own scan.
		r.snapshot.view.Table.Lanes.NoteTake()
	}
	r.winners = r.snapshot.view.Read(r.ctx, packed.Scan{Columns: r.plan.Columns(r.scan.Columns, rows), Take: rows})
	return nil
}

func arrayOf[T int32 | float32](dt arrow.DataType, values []T) arrow.Array {
	return arrays.Make(dt, len(values), 0, []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes(values))})
}

func (r *searching) next() (arrow.RecordBatch, error) {
	if r.winners == nil {
		if err := r.rank(); err != nil {
			return nil, err
		}
	}
	if !r.winners.Next() {
		return nil, r.winners.Err()
	}
	taken, columns := r.winners.RecordBatch(), make([]arrow.Array, r.schema.NumFields())
	defer arrays.Release(columns)
	stored, start := taken.Columns(), r.sent
	r.sent += taken.NumRows()
	for i := range columns {
		switch r.schema.Field(i).Name {
		case queryField.Name:
			columns[i] = array.NewSlice(r.queries, start, r.sent)
		case distanceField.Name, scoreField.Name:
			columns[i] = array.NewSlice(r.values, start, r.sent)
		default:
			columns[i], stored = stored[0], stored[1:]
			columns[i].Retain()
		}
	}
	return array.NewRecordBatch(r.schema, columns, taken.NumRows()), nil
}

func (r *searching) end() {
	if r.winners != nil {
		r.winners.Release()
	}
}
