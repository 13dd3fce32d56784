package stage

import (
	"encoding/json"
	"regexp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// pyarrow gives this name to a pandas index that has none. Such an index only
// says where rows were in the sender's frame, so it is not stored.
var unnamedIndex = regexp.MustCompile(`^__index_level_\d+__$`)

// tableMetadata returns the metadata that a new table takes from its first
// upload: all but what describes that one frame or the version that it came from.
func tableMetadata(metadata arrow.Metadata) arrow.Metadata {
	var keys, values []string
	for i, key := range metadata.Keys() {
		value := metadata.Values()[i]
		if key == "pandas" {
			value = withoutUnnamedIndex(value)
		}
		if key != VersionKey {
			keys, values = append(keys, key), append(values, value)
		}
	}
	return arrow.NewMetadata(keys, values)
}

// VersionKey is the schema metadata under which a read gives its version.
const VersionKey = "grebe.version"

// withoutUnnamedIndex edits pandas' metadata, which to_pandas uses to restore
// dtypes and named indexes. What it cannot parse it leaves alone.
func withoutUnnamedIndex(text string) string {
	var pandas map[string]any
	if json.Unmarshal([]byte(text), &pandas) != nil || pandas == nil {
		return text
	}
	indexes, _ := pandas["index_columns"].([]any)
	pandas["index_columns"] = slices.DeleteFunc(append([]any{}, indexes...), func(index any) bool {
		name, isColumn := index.(string) // The others are ranges.
		return !isColumn || unnamedIndex.MatchString(name)
	})
	columns, _ := pandas["columns"].([]any)
	pandas["columns"] = slices.DeleteFunc(append([]any{}, columns...), func(column any) bool {
		described, _ := column.(map[string]any)
		name, _ := described["field_name"].(string)
		return unnamedIndex.MatchString(name)
	})
	edited, err := json.Marshal(pandas)
	if err != nil {
		return text
	}
	return string(edited)
}
