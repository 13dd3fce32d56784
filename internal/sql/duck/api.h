// The part of DuckDB's C API, version 2, that this package uses. The library has
// these functions, but its Go module ships no header for them. Each returns an
// error code, and describes the error in its last argument.
#pragma once
#include <stdbool.h>
#include <stdint.h>

typedef uint64_t idx;
typedef struct { const char *ptr; idx len; } str;
// DuckDB never looks behind an opaque's pointer, so here it is a cgo.Handle.
typedef struct { uintptr_t ptr; void *destroy, *equals; } opaque;

#define HANDLE(name) typedef struct name##_ { void *unused; } *name
HANDLE(environment); HANDLE(instance); HANDLE(config); HANDLE(connection); HANDLE(client); HANDLE(factory);
HANDLE(failure); HANDLE(statements); HANDLE(statement); HANDLE(result); HANDLE(arrow_result);
HANDLE(schema); HANDLE(logical_type); HANDLE(value); HANDLE(chunk); HANDLE(vector); HANDLE(importer);
HANDLE(replacement_scan); HANDLE(qname); HANDLE(table_function); HANDLE(signature); HANDLE(expression);
HANDLE(arguments); // of any callback

// These are in Go.
void grebeResolve(arguments, client, failure *);
void grebeBind(arguments, arguments, client, failure *);
void grebeBindSearch(arguments, arguments, client, failure *);
void grebeFilter(arguments, client, failure *);
void grebeStart(arguments, client, failure *);
void grebeJoin(arguments, client, failure *);
void grebeNext(arguments, client, failure *);
void grebeBatchIndex(arguments, client, failure *);
void grebeRelease(uintptr_t);

int duckdb_v2_environment_create(environment *, failure *);
int duckdb_v2_instance_create_with_options(environment, const str *names, const str *values, idx count, instance *, failure *);
int duckdb_v2_instance_attach(instance, const str *name, const str *path, void *options, bool make_default, failure *);
int duckdb_v2_instance_get_config(instance, config *, failure *);
int duckdb_v2_config_set_option_text(config, const str *name, const str *value, int scope, failure *);
int duckdb_v2_connection_create(instance, connection *, failure *);
int duckdb_v2_connection_get_factory(connection, factory *, failure *);
int duckdb_v2_context_get_factory(client, factory *, failure *);
int duckdb_v2_connection_interrupt(connection, failure *);
int duckdb_v2_connection_register_table_function(connection, table_function, failure *);
int duckdb_v2_connection_register_replacement_scan(connection, replacement_scan, failure *);
int duckdb_v2_environment_destroy(environment *);
int duckdb_v2_instance_destroy(instance *);
int duckdb_v2_connection_destroy(connection *);

int duckdb_v2_error_info_get_code(failure, int *);
int duckdb_v2_error_info_get_raw_text(failure, str *);
int duckdb_v2_error_info_set_code(failure, int);
int duckdb_v2_error_info_set_text(failure, const str *);
int duckdb_v2_error_info_destroy(failure *);

int duckdb_v2_parse_sql(connection, const char *, bool invalidate, statements *, failure *);
int duckdb_v2_statement_iterator_next(statements, statement *, failure *);
int duckdb_v2_sql_statement_get_parameter_count(statement, idx *, failure *);
int duckdb_v2_sql_statement_get_parameter_name(statement, idx, str *, failure *);
int duckdb_v2_statement_bind(connection, statement, schema *result, schema *parameters, failure *);
int duckdb_v2_statement_execute(connection, statement, const str *names, const value *, idx count, result *, failure *);
int duckdb_v2_statement_execute_arrow(connection, statement, const str *names, const value *, idx count, idx batch_rows, arrow_result *, failure *);
int duckdb_v2_result_fetch_chunk(result, chunk *, failure *);
int duckdb_v2_arrow_result_get_schema(arrow_result, void *arrow_schema, failure *);
int duckdb_v2_arrow_result_fetch_array(arrow_result, void *arrow_array, failure *);
int duckdb_v2_statement_iterator_destroy(statements *);
int duckdb_v2_sql_statement_destroy(statement *);
int duckdb_v2_result_destroy(result *);
int duckdb_v2_arrow_result_destroy(arrow_result *);

int duckdb_v2_schema_get_count(schema, idx *, failure *);
int duckdb_v2_schema_get_field(schema, idx, str *name, logical_type *, failure *);
int duckdb_v2_factory_create_type_from_text(factory, const str *, logical_type *, failure *);
int duckdb_v2_factory_create_type_from_id(factory, int id, const str *names, const value *, idx count, logical_type *, failure *);
int duckdb_v2_logical_type_to_text(logical_type, char *, idx capacity, idx *length, failure *);
int duckdb_v2_value_create_null(factory, logical_type, value *, failure *);
int duckdb_v2_value_create_varchar(factory, const str *, value *, failure *);
int duckdb_v2_value_get_ubigint(value, uint64_t *, failure *);
int duckdb_v2_value_get_varchar(value, str *, failure *);
int duckdb_v2_value_get_logical_type(value, logical_type *, failure *);
int duckdb_v2_value_cast(factory, value, logical_type, value *, failure *);
int duckdb_v2_value_is_null(value, bool *, failure *);
int duckdb_v2_value_to_string(value, char *, idx capacity, idx *length, failure *);
int duckdb_v2_data_chunk_get_vector(chunk, idx, vector *, failure *);
int duckdb_v2_vector_get_value(vector, idx row, value *, failure *);
int duckdb_v2_vector_reference(vector, vector source, failure *);
int duckdb_v2_schema_destroy(schema *);
int duckdb_v2_logical_type_destroy(logical_type *);
int duckdb_v2_value_destroy(value *);
int duckdb_v2_data_chunk_destroy(chunk *);

int duckdb_v2_arrow_importer_create(client, void *arrow_schema, idx batch_rows, importer *, failure *);
int duckdb_v2_arrow_importer_get_schema(importer, schema *, failure *);
int duckdb_v2_arrow_importer_append(importer, void *arrow_array, bool consume, bool flush, failure *);
int duckdb_v2_arrow_importer_next_chunk(importer, chunk *, failure *);
int duckdb_v2_arrow_importer_destroy(importer *);

int duckdb_v2_replacement_scan_create(factory, replacement_scan *, failure *);
int duckdb_v2_replacement_scan_set_callback(replacement_scan, void *callback, failure *);
int duckdb_v2_replacement_scan_set_user_data(replacement_scan, opaque *, failure *);
int duckdb_v2_replacement_scan_get_user_data(arguments, uintptr_t *, failure *);
int duckdb_v2_replacement_scan_get_name(arguments, qname *, failure *);
int duckdb_v2_replacement_scan_set_subquery(arguments, const str *, failure *);
int duckdb_v2_qname_get_part_count(qname, idx *, failure *);
int duckdb_v2_qname_get_part(qname, idx, str *, failure *);
int duckdb_v2_replacement_scan_destroy(replacement_scan *);
int duckdb_v2_qname_destroy(qname *);

int duckdb_v2_table_function_create(factory, table_function *, failure *);
int duckdb_v2_table_function_set_name(table_function, const str *, failure *);
int duckdb_v2_table_function_get_signature(table_function, signature *, failure *);
int duckdb_v2_function_signature_add_parameter(signature, const str *name, logical_type, value fallback, int kind, failure *);
int duckdb_v2_table_function_set_projection_pushdown(table_function, bool, failure *);
int duckdb_v2_table_function_set_bind_callback(table_function, void *, failure *);
int duckdb_v2_table_function_set_filter_pushdown_callback(table_function, void *, failure *);
int duckdb_v2_table_function_set_init_global_callback(table_function, void *, failure *);
int duckdb_v2_table_function_set_init_local_callback(table_function, void *, failure *);
int duckdb_v2_table_function_set_exec_callback(table_function, void *, failure *);
int duckdb_v2_table_function_set_partition_data_callback(table_function, void *, failure *);
int duckdb_v2_table_function_destroy(table_function *);

int duckdb_v2_function_bind_get_arg_count(arguments, idx *fixed, idx *variadic, idx *named, idx *named_variadic, failure *);
int duckdb_v2_function_bind_get_arg_name(arguments, idx, str *, failure *);
int duckdb_v2_function_bind_get_arg_value(arguments, idx, value *, failure *);
int duckdb_v2_function_bind_set_bind_data(arguments, opaque *, failure *);
int duckdb_v2_table_function_bind_add_result_column(arguments, const str *name, logical_type, failure *);
int duckdb_v2_table_function_bind_set_cardinality(arguments, idx, bool exact, failure *);
int duckdb_v2_table_function_filter_pushdown_get_bind_data(arguments, uintptr_t *, failure *);
int duckdb_v2_table_function_filter_pushdown_get_filter_count(arguments, idx *, failure *);
int duckdb_v2_table_function_filter_pushdown_get_filter(arguments, idx, expression *, failure *);
int duckdb_v2_table_function_filter_pushdown_get_column_index(arguments, idx, idx *, failure *);
int duckdb_v2_table_function_init_global_get_bind_data(arguments, uintptr_t *, failure *);
int duckdb_v2_table_function_init_global_get_column_count(arguments, idx *, failure *);
int duckdb_v2_table_function_init_global_get_column_index(arguments, idx, idx *, failure *);
int duckdb_v2_table_function_init_global_set_max_threads(arguments, idx, failure *);
int duckdb_v2_table_function_init_global_set_global_state(arguments, opaque *, failure *);
int duckdb_v2_table_function_init_local_get_global_state(arguments, uintptr_t *, failure *);
int duckdb_v2_table_function_init_local_set_local_state(arguments, opaque *, failure *);
int duckdb_v2_table_function_exec_get_local_state(arguments, uintptr_t *, failure *);
int duckdb_v2_table_function_exec_get_output_chunk(arguments, chunk *, failure *);
int duckdb_v2_table_function_partition_data_get_local_state(arguments, uintptr_t *, failure *);
int duckdb_v2_table_function_partition_data_set_batch_index(arguments, idx, failure *);

int duckdb_v2_expression_get_type(expression, int *, failure *);
int duckdb_v2_expression_get_return_type(expression, logical_type *, failure *);
int duckdb_v2_expression_get_child_count(expression, idx *, failure *);
int duckdb_v2_expression_get_child(expression, idx, expression *, failure *);
int duckdb_v2_expression_constant_get_value(expression, value *, failure *);
int duckdb_v2_expression_column_ref_get_index(expression, idx *, failure *);
int duckdb_v2_expression_function_get_name(expression, str *, failure *);
