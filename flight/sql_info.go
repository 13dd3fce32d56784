package flight

import (
	"cmp"
	"maps"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	protocol "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"

	"example.com/grebe/internal/expr"
	"example.com/grebe/internal/sql"
	"example.com/grebe/internal/sql/duck"
	"example.com/grebe/internal/sql/statement"
	"example.com/grebe/manifest"
)

// bits returns a bitmask of some members of an enumeration, in which a zero is the lowest bit.
func bits[E ~int32](members ...E) (mask int32) {
	for _, member := range members {
		mask |= 1 << member
	}
	return mask
}

// facts returns the answers to GetSqlInfo. JDBC fails on a missing one, so all that
// it asks for are there. A limit of zero is none.
func (s *service) facts() map[flightsql.SqlInfo]any {
	version := "unknown"
	if build, ok := debug.ReadBuildInfo(); ok {
		version = cmp.Or(build.Main.Version, version)
	}
	facts := map[flightsql.SqlInfo]any{
		flightsql.SqlInfoFlightSqlServerName:                  "Grebe",
		flightsql.SqlInfoFlightSqlServerVersion:               version,
		flightsql.SqlInfoFlightSqlServerArrowVersion:          arrow.PkgVersion,
		flightsql.SqlInfoFlightSqlServerTransaction:           int32(flightsql.SqlTransactionTransaction),
		flightsql.SqlInfoFlightSqlServerStatementTimeout:      int32(min(cmp.Or(s.SQL.Timeout, sql.DefaultTimeout).Milliseconds(), 1<<31-1)),
		flightsql.SqlInfoIdentifierCase:                       int32(flightsql.SqlCaseSensitivityCaseInsensitive),
		flightsql.SqlInfoQuotedIdentifierCase:                 int32(flightsql.SqlCaseSensitivityCaseInsensitive),
		flightsql.SqlInfoIdentifierQuoteChar:                  `"`,
		flightsql.SqlInfoSearchStringEscape:                   `\`,
		flightsql.SqlInfoExtraNameChars:                       "$",
		flightsql.SqlInfoSchemaTerm:                           "schema",
		flightsql.SqlInfoProcedureTerm:                        "procedure",
		flightsql.SqlInfoCatalogTerm:                          "catalog",
		flightsql.SqlInfoNullOrdering:                         int32(flightsql.SqlNullOrderingSortAtEnd),
		flightsql.SqlInfoKeywords:                             strings.Fields("ANTI ASOF ILIKE LIMIT OFFSET PIVOT POSITIONAL QUALIFY SEMI UNPIVOT"),
		flightsql.SqlInfoNumericFunctions:                     strings.Fields("ABS CEIL EXP FLOOR LN LOG10 MOD PI POWER ROUND SIGN SQRT"),
		flightsql.SqlInfoStringFunctions:                      strings.Fields("ASCII CONCAT LEFT LENGTH LOWER LTRIM REPEAT REPLACE RIGHT RTRIM SUBSTRING UPPER"),
		flightsql.SqlInfoSystemFunctions:                      strings.Fields("COALESCE IFNULL"),
		flightsql.SqlInfoDateTimeFunctions:                    strings.Fields("DAYOFMONTH HOUR MINUTE MONTH NOW QUARTER SECOND WEEK YEAR"),
		flightsql.SqlInfoSupportsConvert:                      map[int32][]int32{},
		flightsql.SqlInfoSupportedGroupBy:                     bits(protocol.SqlSupportedGroupBy_SQL_GROUP_BY_UNRELATED, protocol.SqlSupportedGroupBy_SQL_GROUP_BY_BEYOND_SELECT),
		flightsql.SqlInfoSupportedGrammar:                     bits(protocol.SupportedSqlGrammar_SQL_MINIMUM_GRAMMAR),
		flightsql.SqlInfoOuterJoinsSupportLevel:               bits(protocol.SqlOuterJoinsSupportLevel_SQL_FULL_OUTER_JOINS),
		flightsql.SqlInfoSupportedSubqueries:                  bits[int32](0, 1, 2, 3), // of every kind
		flightsql.SqlInfoSupportedUnions:                      bits(protocol.SqlSupportedUnions_SQL_UNION, protocol.SqlSupportedUnions_SQL_UNION_ALL),
		flightsql.SqlInfoDefaultTransactionIsolation:          int64(protocol.SqlTransactionIsolationLevel_SQL_TRANSACTION_READ_COMMITTED), // as JDBC reads it
		flightsql.SqlInfoSupportedResultSetTypes:              bits(protocol.SqlSupportedResultSetType_SQL_RESULT_SET_TYPE_FORWARD_ONLY),
		flightsql.SqlInfoSupportedTransactionsIsolationlevels: bits(protocol.SqlTransactionIsolationLevel_SQL_TRANSACTION_READ_COMMITTED),
	}
	set := func(value any, ids ...flightsql.SqlInfo) {
		for _, id := range ids {
			facts[id] = value
		}
	}
	for id := flightsql.SqlInfoMaxBinaryLiteralLen; id <= flightsql.SqlInfoMaxUsernameLen; id++ {
		set(int64(0), id)
	}
	set(int64(manifest.MaxColumns), flightsql.SqlInfoMaxColumnsInTable)
	set(int64(statement.MaxBytes), flightsql.SqlInfoMaxStatementLen)
	set(int64(128), flightsql.SqlInfoMaxTableNameLen)
	set(int32(0), flightsql.SqlInfoSchemasSupportedActions, flightsql.SqlInfoCatalogsSupportedActions, flightsql.SqlInfoSupportedPositionedCommands,
		flightsql.SqlInfo(protocol.SqlInfo_SQL_ANSI92_SUPPORTED_LEVEL))
	set(true, flightsql.SqlInfoFlightSqlServerSql, flightsql.SqlInfoFlightSqlServerCancel, flightsql.SqlInfoFlightSqlServerBulkIngestion,
		flightsql.SqlInfoFlightSqlServerIngestTransactionsSupported, flightsql.SqlInfoDDLTable, flightsql.SqlInfoAllTablesAreASelectable,
		flightsql.SqlInfoSupportsColumnAliasing, flightsql.SqlInfoNullPlusNullIsNull, flightsql.SqlInfoSupportsTableCorrelationNames,
		flightsql.SqlInfoSupportsLikeEscapeClause, flightsql.SqlInfoSupportsNonNullableColumns, flightsql.SqlInfoCatalogAtStart,
		flightsql.SqlInfoTransactionsSupported, flightsql.SqlInfoBatchUpdatesSupported)
	set(duck.Available, flightsql.SqlInfoSupportsExpressionsInOrderBy, flightsql.SqlInfoSupportsOrderByUnrelated, flightsql.SqlInfoCorrelatedSubqueriesSupported)
	set(false, flightsql.SqlInfoFlightSqlServerReadOnly, flightsql.SqlInfoFlightSqlServerSubstrait, flightsql.SqlInfoDDLCatalog, flightsql.SqlInfoDDLSchema,
		flightsql.SqlInfoSupportsDifferentTableCorrelationNames, flightsql.SqlInfoSupportsIntegrityEnhancementFacility,
		flightsql.SqlInfoSelectForUpdateSupported, flightsql.SqlInfoStoredProceduresSupported, flightsql.SqlInfoMaxRowSizeIncludesBlobs,
		flightsql.SqlInfoDataDefinitionCausesTransactionCommit, flightsql.SqlInfoDataDefinitionsInTransactionsIgnored,
		flightsql.SqlInfoSavePointsSupported, flightsql.SqlInfoNamedParametersSupported, flightsql.SqlInfoLocatorsUpdateCopy,
		flightsql.SqlInfoStoredFunctionsUsingCallSyntaxSupported)
	return facts
}

// infoRows returns the facts that are asked for and known, or if none is asked for, all.
func (s *service) infoRows(asked []uint32) (rows []row) {
	facts := s.facts()
	for _, id := range slices.Sorted(maps.Keys(facts)) {
		if len(asked) > 0 && !slices.Contains(asked, uint32(id)) {
			continue
		}
		var member int // of the union that holds the value
		switch value := facts[id]; value.(type) {
		case bool:
			member = 1
		case int64:
			member = 2
		case int32:
			member = 3
		case []string:
			member = 4
		case map[int32][]int32:
			member, facts[id] = 5, []any{}
		}
		rows = append(rows, row{uint32(id), row{member, facts[id]}})
	}
	return rows
}

// typeRows describes the scalar types, or those that have one of ODBC's codes.
func typeRows(only *int32) (rows []row) {
	codes := map[arrow.Type]int32{
		arrow.BOOL: -7, arrow.INT8: -6, arrow.UINT8: -6, arrow.INT64: -5, arrow.UINT64: -5, arrow.BINARY: -3, arrow.DECIMAL128: 3,
		arrow.INT32: 4, arrow.UINT32: 4, arrow.INT16: 5, arrow.UINT16: 5, arrow.FLOAT32: 7, arrow.FLOAT64: 8, arrow.STRING: 12,
		arrow.DATE32: 91, arrow.TIME64: 92, arrow.TIMESTAMP: 93,
	}
	const nullable, searchable = 1, 3
	byCode := func(a, b arrow.DataType) int { return cmp.Compare(codes[a.ID()], codes[b.ID()]) }
	for _, dt := range slices.SortedStableFunc(slices.Values(expr.Scalars), byCode) {
		id := dt.ID()
		if only != nil && *only != codes[id] {
			continue
		}
		name, _, _ := strings.Cut(statement.TypeName(dt), "(")
		var size, quote, parameters, unsigned, leastScale, mostScale, radix any
		switch {
		case id == arrow.DECIMAL128:
			size, parameters, unsigned, leastScale, mostScale, radix = 38, []string{"precision", "scale"}, false, 0, 38, 10
		case arrow.IsInteger(id) || arrow.IsFloating(id):
			size, unsigned, radix = dt.(arrow.FixedWidthDataType).BitWidth(), arrow.IsUnsignedInteger(id), 2
		case id != arrow.BOOL:
			quote = "'"
		}
		rows = append(rows, row{
			name, codes[id], size, quote, quote, parameters, nullable, id == arrow.STRING, searchable, unsigned, false, false,
			name, leastScale, mostScale, codes[id], nil, radix, nil,
		})
	}
	return rows
}
