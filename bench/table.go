package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// table holds every round's figures of one case.
type table struct {
	title         string
	rows, columns []string
	cells         map[[2]string][]float64
	targets       []target
}

func newTable(title string) *table { return &table{title: title, cells: map[[2]string][]float64{}} }

func (t *table) add(row, column string, value float64) {
	if !slices.Contains(t.rows, row) {
		t.rows = append(t.rows, row)
	}
	if !slices.Contains(t.columns, column) {
		t.columns = append(t.columns, column)
	}
	key := [2]string{row, column}
	t.cells[key] = append(t.cells[key], value)
}

// median is NaN for what was not measured, and so is all that is computed from it.
func (t *table) median(row, column string) float64 {
	return quantile(t.cells[[2]string{row, column}], 0.5)
}

// ratio is our median over another row's.
func (t *table) ratio(column, other string) float64 {
	return t.median(ours, column) / t.median(other, column)
}

// ratios returns the least and the greatest ratio to the given rows.
func (t *table) ratios(column string, others ...string) (least, most float64) {
	least, most = math.Inf(1), math.Inf(-1)
	for _, other := range others {
		least, most = min(least, t.ratio(column, other)), max(most, t.ratio(column, other))
	}
	return least, most
}

func quantile(values []float64, q float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	whole, part := math.Modf(q * float64(len(sorted)-1))
	low, high := sorted[int(whole)], sorted[min(int(whole)+1, len(sorted)-1)]
	return low + part*(high-low)
}

func (t *table) print(out io.Writer) {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "\t"+strings.Join(t.columns, "\t"))
	for _, row := range t.rows {
		line := row
		for _, column := range t.columns {
			line += "\t"
			if v := t.cells[[2]string{row, column}]; len(v) > 0 {
				line += fmt.Sprintf("%s (%s-%s)", figure(quantile(v, 0.5)), figure(slices.Min(v)), figure(slices.Max(v)))
			}
		}
		fmt.Fprintln(w, line)
	}
	w.Flush()
}

// figure gives three significant digits, or a whole number.
func figure(v float64) string {
	decimals := 0
	if v > 0 {
		decimals = max(2-int(math.Floor(math.Log10(v))), 0)
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}

// target is a bound that a figure should keep.
type target struct {
	name, bound string
	value       float64
	met         bool
}

func (t *table) atLeast(name string, value, bound float64) {
	t.targets = append(t.targets, target{name, fmt.Sprint("at least ", bound), value, value >= bound})
}

func (t *table) atMost(name string, value, bound float64) {
	t.targets = append(t.targets, target{name, fmt.Sprint("at most ", bound), value, value <= bound})
}

func printTargets(out io.Writer, targets []target) {
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	for _, t := range targets {
		switch {
		case math.IsNaN(t.value):
			fmt.Fprintf(w, "%s\t\t%s\tleft out\n", t.name, t.bound)
		case t.met:
			fmt.Fprintf(w, "%s\t%s\t%s\tmet\n", t.name, figure(t.value), t.bound)
		default:
			fmt.Fprintf(w, "%s\t%s\t%s\tMISSED\n", t.name, figure(t.value), t.bound)
		}
	}
	w.Flush()
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }
