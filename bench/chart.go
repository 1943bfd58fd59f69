package main

import (
	"fmt"
	"math"
	"os"
	"strings"
)

// writeChart draws the median rates of the cases plain, snappy and gzip as SVG,
// for the README.
func writeChart(path string, tables map[string]*table) error {
	const width, left, barWidth, row, gap = 560, 150, 360, 18, 12
	names := map[string]string{ours: "zkconsumer", jvm: "JVM consumer", sarama: "sarama", franz: "franz-go"}
	cases, readers := []string{"plain", "snappy", "gzip"}, []string{ours, franz, jvm, sarama}
	most := 0.0
	for _, name := range cases {
		for _, reader := range readers {
			if tables[name] == nil || math.IsNaN(tables[name].median(reader, rate)) {
				return fmt.Errorf("-chart needs the case %s with the reader %s", name, reader)
			}
			most = max(most, tables[name].median(reader, rate))
		}
	}
	var body strings.Builder
	y := row + gap
	for _, name := range cases {
		fmt.Fprintf(&body, `<text x="8" y="%d" font-weight="bold">%s</text>`+"\n", y+12, name)
		for _, reader := range readers {
			value, colour := tables[name].median(reader, rate), "#9aa4ae"
			if reader == ours {
				colour = "#1f6feb"
			}
			length := int(value / most * barWidth)
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%d" height="14" fill="%s"/><text x="%d" y="%d">%.1f</text>`+"\n",
				left-6, y+12, names[reader], left, y, length, colour, left+length+6, y+12, value)
			y += row
		}
		y += gap
	}
	return os.WriteFile(path, fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
<text x="8" y="16">Million 100-byte messages a second, from Kafka 0.8.2.1</text>
%s</svg>
`, width, y, &body), 0o600)
}
