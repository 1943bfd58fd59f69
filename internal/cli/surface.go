package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Surface lists every command, and every flag with its type, one to a line, for
// the record of what releases promise.
func Surface() []string { return surface(newRootCommand("")) }

func surface(cmd *cobra.Command) []string {
	lines := []string{cmd.CommandPath()}
	add := func(flag *pflag.Flag) {
		lines = append(lines, cmd.CommandPath()+" --"+flag.Name+" "+flag.Value.Type())
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	for _, sub := range cmd.Commands() {
		lines = append(lines, surface(sub)...)
	}
	return lines
}
