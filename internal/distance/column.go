package distance

import (
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// tileBytes of rows stay in the CPU's first cache while a batch of queries passes over them.
const tileBytes = 16 << 10

// Column sets dst[i] to the distance of row i of a column of the query's space.
// A row with a null element or another dimension has none.
func (q *Query) Column(dst []float32, column arrow.Array) {
	Batch([][]float32{dst}, []*Query{q}, column)
}

// Batch is [Query.Column] for queries of one space, with dst[j] for queries[j].
// It reads the column from memory once.
func Batch(dst [][]float32, queries []*Query, column arrow.Array) {
	if len(queries) == 0 {
		return
	}
	for _, d := range dst {
		for i := range d[:column.Len()] {
			d[i] = undefined
		}
	}
	s := queries[0].space
	if s.Multi {
		s.maxSim(dst, queries, column.(array.ListLike))
		return
	}
	size := s.RowSize()
	for first, rows := range s.Runs(column) {
		tile := len(rows)
		if len(queries) > 1 {
			tile = max(tileBytes/size, 1) * size
		}
		for len(rows) > 0 {
			n := min(tile, len(rows)) / size
			for j, q := range queries {
				q.Rows(dst[j][first:first+n], rows)
			}
			first, rows = first+n, rows[n*size:]
		}
	}
}

// Runs yields each stretch of a column's rows that are whole vectors of Dim
// elements: its first row, and its vectors back to back.
func (s Space) Runs(column arrow.Array) iter.Seq2[int, []byte] {
	return s.runs(column.(array.ListLike), 0, column.Len())
}

func (s Space) runs(list array.ListLike, from, to int) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		values, size := list.ListValues(), s.Element.Size()
		if values.Len() == 0 || s.Dim == 0 {
			return
		}
		data := values.Data().Buffers()[1].Bytes()[values.Data().Offset()*size:]
		nulls, holes := list.NullN() > 0, values.NullN() > 0
		whole := func(i int) bool {
			start, end := list.ValueOffsets(i)
			ok := int(end-start) == s.Dim && (!nulls || list.IsValid(i))
			for j := start; ok && holes && j < end; j++ {
				ok = values.IsValid(int(j))
			}
			return ok
		}
		for i := from; i < to; i++ {
			first := i
			for i < to && whole(i) {
				i++
			}
			if i > first {
				start, _ := list.ValueOffsets(first)
				if !yield(first, data[int(start)*size:][:(i-first)*s.RowSize()]) {
					return
				}
			}
		}
	}
}

// maxSim passes over a row's vectors that have no distance. A row with no other has none itself.
func (s Space) maxSim(dst [][]float32, queries []*Query, column array.ListLike) {
	vectors := column.ListValues().(array.ListLike)
	var runs [][]byte
	var scratch []float32
	for row := range column.Len() {
		if column.IsNull(row) {
			continue
		}
		start, end := column.ValueOffsets(row)
		runs = runs[:0]
		for _, run := range s.runs(vectors, int(start), int(end)) {
			runs = append(runs, run)
		}
		if int(end-start) > len(scratch) {
			scratch = make([]float32, 2*(end-start))
		}
		for j, q := range queries {
			total := 0.0
			for i := range q.vectors {
				total += float64(s.nearest(&q.vectors[i], runs, scratch))
			}
			dst[j][row] = finite(float32(total))
		}
	}
}

func (s Space) nearest(v *vector, runs [][]byte, scratch []float32) float32 {
	least := undefined
	for _, run := range runs {
		distances := scratch[:len(run)/s.RowSize()]
		s.measure(distances, v, run)
		for _, d := range distances {
			if d < least || least != least {
				least = d
			}
		}
	}
	return least
}
