package vortex_test

import (
	"testing"

	"example.com/grebe/codecs/codectest"
	"example.com/grebe/codecs/vortex"
)

func FuzzFile(f *testing.F) { codectest.Fuzz(f, vortex.Format{}) }
