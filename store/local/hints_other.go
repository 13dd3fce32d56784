//go:build !linux

package local

import (
	"os"

	"example.com/grebe/store"
)

func startWriteback(*os.File, int64, int64) {}

func startReading(*os.File, []store.Range) {}
