package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// table is rows of cells. The first is its head.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t *table) print() {
	for _, cells := range slices.Insert(*t, 1, slices.Repeat([]string{"---"}, len((*t)[0]))) {
		fmt.Println("| " + strings.Join(cells, " | ") + " |")
	}
	fmt.Println()
}

// figure is fmt.Sprintf with commas in its numbers.
func figure(format string, values ...any) string {
	return message.NewPrinter(language.English).Sprintf(format, values...)
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }
