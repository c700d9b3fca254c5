// Command conformance replays scenarios against a Pulsar-compatible server on loopback, and reports the first reply of
// each that differs. testdata/conformance/README.md describes the format.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"regexp"

	"github.com/pulsub/pulsub/internal/testkit/scenario"
)

var onLoopback = regexp.MustCompile(`^http://(127\.0\.0\.1|localhost|\[::1\]):\d+/?$`)

func main() {
	log.SetFlags(0)
	var options scenario.Options
	flag.BoolVar(&options.Pulsar, "pulsar", false, "where pulsub departs from Pulsar, expect Pulsar's reply")
	flag.BoolVar(&options.Record, "record", false, "as --pulsar, and write down the replies that are missing")
	flag.StringVar(&options.Cluster, "cluster", "standalone", "the server's cluster")
	if flag.Parse(); flag.NArg() < 2 || !onLoopback.MatchString(flag.Arg(0)) {
		log.Fatal("give the flags, then a URL on loopback such as http://127.0.0.1:8080, then scenario files or folders of them")
	}
	files, err := scenario.Find(flag.Args()[1:]...)
	if err != nil {
		log.Fatal(err)
	}
	failed := 0
	for _, file := range files {
		if err := scenario.Play(context.Background(), flag.Arg(0), options, file); err != nil {
			fmt.Println(err)
			failed++
		}
	}
	if failed > 0 {
		log.Fatalf("%d of %d scenarios fail", failed, len(files))
	}
	fmt.Printf("all %d scenarios pass\n", len(files))
}
