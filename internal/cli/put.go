package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/arrio"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	"example.com/grebe/engine"
	"example.com/grebe/tickets"
)

func putCommand() *cobra.Command {
	var request tickets.Put
	cmd := clientCommand("put TABLE FILE", "Append, backfill, upsert or overwrite from a Parquet or Arrow file",
		`  flightsrv put clips clips.parquet --primary-key clip_id
  flightsrv put clips captions.parquet --mode backfill --read-version 7
  flightsrv put clips changed.arrow --mode upsert`, func(c call) error {
			f, err := os.Open(c.args[1])
			if err != nil {
				return err
			}
			defer f.Close()
			batches, rows, err := openBatches(c.ctx, f)
			if err != nil {
				return fmt.Errorf("reading %s: %w", f.Name(), err)
			}
			defer batches.Release()
			request.Target, request.ExpectRows = c.target(), &rows
			result, err := c.client.Put(c.ctx, request, batches)
			if err != nil {
				return err
			}
			return report(c, result, func(r tickets.PutResult) {
				if r.Upload != "" {
					fmt.Fprintf(c.out, "upload %s: staged %s\n", r.Upload, count(r.Rows, "row"))
				} else {
					c.committed("wrote")(engine.Result{Version: r.Version, Rows: r.Rows})
				}
			})
		})
	flags := cmd.Flags()
	flags.StringVar((*string)(&request.Mode), "mode", "append", "append, backfill, upsert or overwrite")
	flags.BoolVar(&request.Stage, "stage", false, "only stage the rows, for \"flightsrv commit\"")
	flags.Var(versionFlag{&request.ReadVersion}, "read-version", "the version that the values were computed from, or latest")
	flags.StringSliceVar(&request.PrimaryKey, "primary-key", nil, "a new table's key `columns`")
	flags.BoolVar(&request.ReplaceSchema, "replace-schema", false, "let an overwrite drop columns and change types")
	flags.StringVar(&request.Producer, "producer", "", "what made the values, such as a model's `name`")
	flags.StringSliceVar(&request.Inputs, "inputs", nil, "the `columns` that the values were computed from")
	flags.Func("lineage", "producer and inputs by column, as a JSON `object`", func(text string) error {
		return json.Unmarshal([]byte(text), &request.ColumnLineage, json.RejectUnknownMembers(true))
	})
	flags.StringVar(&request.Group, "group", "", "the ColumnGroup for new columns")
	flags.StringVar(&request.Format, "format", "", "parquet or vortex")
	flags.StringToIntVar(&request.Dimensions, "dimensions", nil, "make new list columns fixed-size, like embedding=768")
	resolutionFlags(cmd, &request.Resolution)
	idFlag(cmd, &request.Once)
	return cmd
}

// openBatches reads a file by its extension, and counts its rows.
func openBatches(ctx context.Context, f *os.File) (array.RecordReader, int64, error) {
	switch strings.ToLower(filepath.Ext(f.Name())) {
	case ".parquet":
		return openParquet(ctx, f)
	case ".arrow", ".arrows", ".feather", ".ipc":
		return openArrow(f)
	}
	return nil, 0, errors.New("its name must end in .parquet, .arrow, .arrows, .feather or .ipc")
}

func openParquet(ctx context.Context, f *os.File) (array.RecordReader, int64, error) {
	parquet, err := file.NewParquetReader(f)
	if err != nil {
		return nil, 0, err
	}
	reader, err := pqarrow.NewFileReader(parquet, pqarrow.ArrowReadProperties{BatchSize: 4096}, memory.DefaultAllocator)
	if err != nil {
		return nil, 0, err
	}
	schema, err := reader.Schema()
	if err != nil {
		return nil, 0, err
	} else if parquet.NumRows() == 0 {
		empty, err := array.NewRecordReader(schema, nil)
		return empty, 0, err
	}
	batches, err := reader.GetRecordReader(ctx, nil, nil)
	return batches, parquet.NumRows(), err
}

// openArrow reads twice, since Arrow files do not say how many rows they have.
func openArrow(f *os.File) (array.RecordReader, int64, error) {
	counting, _, err := openIPC(f)
	var rows int64
	for err == nil {
		var batch arrow.RecordBatch
		if batch, err = counting.Read(); err == nil {
			rows += batch.NumRows()
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, 0, err
	}
	batches, schema, err := openIPC(f)
	if err != nil {
		return nil, 0, err
	}
	return array.ReaderFromIter(schema, func(yield func(arrow.RecordBatch, error) bool) {
		for batch, err := batches.Read(); !errors.Is(err, io.EOF); batch, err = batches.Read() {
			if err == nil {
				batch.Retain()
			}
			if !yield(batch, err) || err != nil {
				return
			}
		}
	}), rows, nil
}

// openIPC opens either of Arrow's two layouts, which share their extensions.
func openIPC(f *os.File) (arrio.Reader, *arrow.Schema, error) {
	const maxBatch = 1 << 31
	magic := make([]byte, len(ipc.Magic))
	if _, err := f.ReadAt(magic, 0); err != nil {
		return nil, nil, errors.New("it is too short to be an Arrow file")
	}
	if string(magic) == string(ipc.Magic) {
		r, err := ipc.NewFileReader(f, ipc.WithBodySizeLimit(maxBatch))
		if err != nil {
			return nil, nil, err
		}
		return r, r.Schema(), nil
	}
	r, err := ipc.NewReader(io.NewSectionReader(f, 0, 1<<62), ipc.WithBodySizeLimit(maxBatch))
	if err != nil {
		return nil, nil, err
	}
	return r, r.Schema(), nil
}
