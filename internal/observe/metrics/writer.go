package metrics

import (
	"bufio"
	"cmp"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
)

type labels = []*dto.LabelPair

// with gives a copy that has more labels, which are given as name, value, name, value.
func with(base labels, more ...string) labels {
	all := append(make(labels, 0, len(base)+len(more)/2), base...)
	for i := 0; i+1 < len(more); i += 2 {
		all = append(all, &dto.LabelPair{Name: &more[i], Value: &more[i+1]})
	}
	return all
}

// writer holds one family, and writes it when the next begins. All of them reuse the same memory.
type writer struct {
	to     *bufio.Writer
	family dto.MetricFamily
	// spare has every series that was ever made. The family has the first of them.
	spare []*dto.Metric
	err   error
}

func (w *writer) gauge(name, help string) *writer { return w.begin(name, help, dto.MetricType_GAUGE) }

func (w *writer) counter(name, help string) *writer {
	return w.begin(name, help, dto.MetricType_COUNTER)
}

func (w *writer) begin(name, help string, kind dto.MetricType) *writer {
	w.write(&w.family)
	w.family.Name, w.family.Help, w.family.Type, w.family.Metric = &name, &help, &kind, nil
	return w
}

func (w *writer) add(value float64, labels ...*dto.LabelPair) {
	n := len(w.family.Metric)
	if n == len(w.spare) {
		shared := new(float64) // The family's type says which of the two is written.
		w.spare = append(w.spare, &dto.Metric{Gauge: &dto.Gauge{Value: shared}, Counter: &dto.Counter{Value: shared}})
	}
	w.spare[n].Label, *w.spare[n].Gauge.Value = labels, value
	w.family.Metric = w.spare[:n+1]
}

func (w *writer) write(family *dto.MetricFamily) {
	if w.err == nil && len(family.Metric) > 0 {
		_, w.err = expfmt.MetricFamilyToText(w.to, family)
	}
}

func (w *writer) close() error {
	w.write(&w.family)
	return cmp.Or(w.err, w.to.Flush())
}
