package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/zkconsumer/zkconsumer/internal/config"
)

type checkConfigFlags struct {
	prefix    string
	overrides []string
	strict    bool
	asJSON    bool
}

// configReport is the output of check-config --json.
type configReport struct {
	Valid    bool                   `json:"valid"`
	Settings []config.Value         `json:"settings"`
	Warnings []config.Warning       `json:"warnings"`
	Errors   []config.PropertyError `json:"errors"`
}

func newCheckConfigCommand() *cobra.Command {
	var f checkConfigFlags
	cmd := &cobra.Command{
		Use:   "check-config FILE",
		Short: "Show what a consumer.properties file means, and what is wrong with it",
		Long: `Print the effective settings of a properties file (- for standard input), then
the keys that are ignored, misspelt or risky, then the errors. Nothing is
contacted, and secrets are hidden. The exit status is 1 if there is an error.`,
		Example: `  zkconsumer check-config consumer.properties
  zkconsumer check-config app.properties --prefix kafka. --set group.id=billing`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("want one properties file, not %d; see %s --help", len(args), cmd.CommandPath())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	cmd.Flags().StringVar(&f.prefix, "prefix", "", "read only the keys that begin with `prefix`, without it")
	cmd.Flags().StringArrayVar(&f.overrides, "set", nil, "a `key=value` that the application adds in code; may be repeated")
	cmd.Flags().BoolVar(&f.strict, "strict", false, "fail on warnings too, except for unknown and unneeded keys")
	addJSONFlag(cmd, &f.asJSON)
	return cmd
}

func (f *checkConfigFlags) run(cmd *cobra.Command, path string) error {
	props, err := f.load(cmd.InOrStdin(), path)
	if err != nil {
		return err
	}
	report := config.Explain(props)
	if f.asJSON {
		err = printJSON(cmd.OutOrStdout(), configReport{
			Valid:    len(report.Problems) == 0,
			Settings: append([]config.Value{}, report.Values...),
			Warnings: append([]config.Warning{}, report.Warnings...),
			Errors:   append([]config.PropertyError{}, report.Problems...),
		})
	} else {
		err = printConfigReport(cmd.OutOrStdout(), report)
	}
	if err != nil {
		return err
	}
	if len(report.Problems) > 0 {
		return report.Problems
	}
	for _, w := range report.Warnings {
		if f.strict && !w.Harmless() {
			return errors.New("the configuration has warnings, and --strict is set")
		}
	}
	return nil
}

func (f *checkConfigFlags) load(stdin io.Reader, path string) (props config.Props, err error) {
	if path == "-" {
		props, err = config.Read(stdin, "", f.prefix)
	} else {
		props, err = config.Load(path, f.prefix)
	}
	if err != nil {
		return props, err
	}
	for _, pair := range f.overrides {
		key, value, ok := strings.Cut(pair, "=")
		if !ok {
			return props, errors.New("--set wants key=value")
		}
		props = props.With(strings.TrimSpace(key), value)
	}
	return props, nil
}

func printConfigReport(w io.Writer, report config.Report) error {
	lines := []string{"PROPERTY\tFROM\tVALUE"}
	for _, v := range report.Values {
		from := "--set"
		if v.Default {
			from = "default"
		} else if v.Line > 0 {
			from = fmt.Sprintf("line %d", v.Line)
		}
		lines = append(lines, v.Key+"\t"+from+"\t"+safe(v.Value))
	}
	if len(report.Warnings) > 0 {
		lines = append(lines, "")
	}
	for _, warning := range report.Warnings {
		lines = append(lines, string(warning.Kind)+"\t"+safe(warning.String()))
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, strings.Join(lines, "\n")+"\n"); err != nil {
		return err
	}
	return table.Flush()
}
