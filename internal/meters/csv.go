package meters

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	metrics "github.com/rcrowley/go-metrics"

	"github.com/zkconsumer/zkconsumer/internal/problem"
)

// csvReporter appends a row to one file per metric at each interval.
type csvReporter struct {
	dir      string
	list     func() []registration
	problems *problem.Board

	close func() // writes a last round and waits
}

func startCSV(list func() []registration, opts Options) *csvReporter {
	stop, done := make(chan struct{}), make(chan struct{})
	c := &csvReporter{dir: opts.CSVDir, list: list, problems: opts.Problems}
	c.close = sync.OnceFunc(func() {
		close(stop)
		<-done
	})
	go func() {
		defer close(done)
		ticker := time.NewTicker(opts.CSVInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				c.round()
			case <-stop:
				c.round()
				return
			}
		}
	}()
	return c
}

func (c *csvReporter) round() {
	now := strconv.FormatInt(time.Now().Unix(), 10)
	var failure error
	for _, r := range c.list() {
		header, values := columns(r.metric)
		row := []string{now}
		for _, v := range values {
			row = append(row, strconv.FormatFloat(v, 'f', -1, 64))
		}
		failure = cmp.Or(failure, appendRow(filepath.Join(c.dir, fileName(r.name)), "# time,"+header, strings.Join(row, ",")))
	}
	if failure != nil {
		failure = fmt.Errorf("write CSV metrics: %w", failure)
	}
	c.problems.Raise("csv", problem.Problem{Kind: problem.Notice, Err: failure})
}

func columns(metric any) (header string, values []float64) {
	switch m := metric.(type) {
	case metrics.Meter:
		m = m.Snapshot()
		return "count,1 min rate,mean rate,5 min rate,15 min rate", []float64{float64(m.Count()), m.Rate1(), m.RateMean(), m.Rate5(), m.Rate15()}
	case metrics.Timer:
		return distributionColumns(m.Snapshot(), float64(time.Millisecond))
	case metrics.Histogram:
		return distributionColumns(m.Snapshot(), 1)
	case metrics.Gauge:
		values = append(values, float64(m.Value()))
	case metrics.GaugeFloat64:
		values = append(values, m.Value())
	}
	return "value", values
}

type distribution interface {
	Min() int64
	Max() int64
	Mean() float64
	StdDev() float64
	Percentiles([]float64) []float64
}

func distributionColumns(d distribution, unit float64) (header string, values []float64) {
	p := d.Percentiles([]float64{0.5, 0.95, 0.99, 0.999})
	values = []float64{float64(d.Min()), float64(d.Max()), d.Mean(), p[0], d.StdDev(), p[1], p[2], p[3]}
	for i := range values {
		values[i] /= unit
	}
	return "min,max,mean,median,stddev,95%,99%,99.9%", values
}

// fileName is unique to the metric, and legal on every system.
func fileName(n Name) string {
	const longest = 200
	name := n.Type + "." + n.Name
	for _, tag := range n.Tags {
		name += "," + tag.Key + "=" + url.QueryEscape(tag.Value)
	}
	if len(name) > longest {
		sum := sha256.Sum256([]byte(name))
		name = fmt.Sprintf("%s~%x", name[:longest], sum[:8])
	}
	return name + ".csv"
}

func appendRow(path, header, row string) (err error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if info.Size() == 0 {
		row = header + "\n" + row
	}
	_, err = f.WriteString(row + "\n")
	return err
}
