//go:build cgo

// Command tpch writes TPC-H's tables at a scale, and its queries, as Parquet files in
// the current directory. They come from the generator inside DuckDB's library.
package main

import (
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"

	duckdb "github.com/duckdb/duckdb-go-bindings"
)

func main() {
	scale, err := strconv.ParseFloat(strings.Join(os.Args[1:], " "), 64)
	if err != nil {
		log.Fatal("usage: tpch SCALE")
	}
	script := fmt.Sprintf("CALL dbgen(sf = %g); CREATE TABLE queries AS FROM tpch_queries(); EXPORT DATABASE '.' (FORMAT parquet)", scale)
	var (
		db         duckdb.Database
		connection duckdb.Connection
		result     duckdb.Result
		why        string
	)
	if duckdb.OpenExt("", &db, duckdb.Config{}, &why) != duckdb.StateSuccess || duckdb.Connect(db, &connection) != duckdb.StateSuccess {
		log.Fatal("opening DuckDB: ", why)
	}
	if duckdb.Query(connection, script, &result) != duckdb.StateSuccess {
		log.Fatal(duckdb.ResultError(&result))
	}
}
