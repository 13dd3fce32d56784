package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
)

// A settings is flags that the environment can give too: --cache-size is
// GREBE_CACHE_SIZE. What a command does to a table is never one, since a forgotten
// GREBE_FILTER must not choose the rows of a delete.
type settings struct{ *pflag.FlagSet }

func newSettings() settings { return settings{pflag.NewFlagSet("", pflag.ContinueOnError)} }

func variableOf(f *pflag.Flag) string {
	return "GREBE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}

func (s settings) addTo(flags *pflag.FlagSet) {
	s.VisitAll(func(f *pflag.Flag) { f.Usage += " [$" + variableOf(f) + "]" })
	flags.AddFlagSet(s.FlagSet)
}

// readEnvironment sets the flags that the command line left out. Commas separate
// the values of a flag that can repeat.
func (s settings) readEnvironment() (err error) {
	s.VisitAll(func(f *pflag.Flag) {
		text := os.Getenv(variableOf(f))
		if f.Changed || text == "" || err != nil {
			return
		}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			err = list.Replace(strings.FieldsFunc(text, func(r rune) bool { return r == ',' }))
		} else {
			err = f.Value.Set(text)
		}
		if f.Changed = true; err != nil {
			err = fmt.Errorf("%s: %w", variableOf(f), err)
		}
	})
	return err
}

// sizeFlag is a number of bytes, like 512MiB.
type sizeFlag int64

func (*sizeFlag) Type() string { return "size" }

func (f *sizeFlag) String() string {
	if *f == 0 {
		return "0" // which help does not show as a default
	}
	return size(int64(*f))
}

func (f *sizeFlag) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if *f = sizeFlag(min(n, 1<<60)); err != nil {
		return fmt.Errorf("%q is not a size, like 512MiB", text)
	}
	return nil
}
