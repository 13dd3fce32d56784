package parquet

import (
	"testing"

	"example.com/grebe/codecs/codectest"
)

func TestFormat(t *testing.T) { codectest.Run(t, Format{}) }
